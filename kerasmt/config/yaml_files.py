"""Settings in YAML files."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from kerasmt.config.base import merge, nest
from kerasmt.errors import UserError

_PATH_SETTINGS = {
    *("train", "valid", "exclude", "corpora.files", "corpora.valid", "tokenizer.files"),
    *("log_dir", "checkpoint_dir", "mirror", "init_from"),
}


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, and leaves `no`, which is Norwegian, for the setting to interpret."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
        return super().construct_mapping(node, deep)


_Loader.add_constructor(
    "tag:yaml.org,2002:bool",
    lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value),
)
# YAML 1.1 reads 1e-9 as text, for want of a decimal point.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def parse_yaml(text: str | bytes) -> Any:
    return yaml.load(text, _Loader)


class _Dumper(yaml.SafeDumper):
    """Quotes the text that `_Loader` would take for a number, such as a run named 1e-3."""

    yaml_implicit_resolvers = _Loader.yaml_implicit_resolvers


def format_yaml(values: Mapping[str, Any]) -> str:
    return yaml.dump(dict(values), Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def read_settings(path: Path) -> dict[str, Any]:
    """A file's nested values. Keys may be spelled as flags are: `model.feed-forward`."""
    try:
        values = parse_yaml(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}," if error.problem_mark else ""
        raise UserError(f"{path}{line} is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not a text file in UTF-8. Save it as one.") from None
    if not isinstance(values, dict):
        raise UserError(f"{path} holds no settings. Write one on each line, as `name: value`.")
    return _normalised(values)


def _normalised(value: Any) -> Any:
    if isinstance(value, list):
        return [_normalised(one) for one in value]
    if not isinstance(value, dict):
        return value
    names = {key: str(key).lower().replace("-", "_") for key in value}
    return merge(*(nest(names[key], _normalised(one)) for key, one in value.items()))


def anchored(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The values, with each relative path taken from `folder`."""

    def absolute(path: str) -> str:
        return path if "://" in path else str((folder / Path(path).expanduser()).resolve())

    return dict(_map_paths(values, "", absolute))


def _map_paths(value: Any, name: str, function: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        prefix = f"{name}." if name else ""
        return {key: _map_paths(one, prefix + key, function) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_map_paths(one, name, function) for one in value]
    is_path = name in _PATH_SETTINGS and isinstance(value, str | Path)
    return function(str(value)) if is_path else value
