"""What a release offers to programs. `python -m tests.public_api` prints it, to be stored."""

import contextlib
import dataclasses
import inspect
import io
import json
import re

import kerasmt
from kerasmt.__main__ import VERBS, dispatch


def arguments_of(function):
    """Each argument as `name`, `name=` if it is optional, or with `*` before if by keyword only."""
    marks = {inspect.Parameter.KEYWORD_ONLY: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    return [
        marks.get(one.kind, "") + one.name + "=" * (one.default is not one.empty)
        for one in inspect.signature(function).parameters.values()
    ]


def describe(name, value):
    """The arguments of a function, or of a class and of each member that kerasmt gives it."""
    if not inspect.isclass(value):
        return {name: arguments_of(value)}
    found = {name: [] if issubclass(value, Exception) else arguments_of(value)}
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    found |= {f"{name}.{field.name}": [] for field in fields}
    for kind in value.__mro__:
        for member in vars(kind) if kind.__module__.startswith("kerasmt") else ():
            if not member.startswith(("_", "model_")):
                one = inspect.getattr_static(value, member)
                is_method = inspect.isfunction(one) or isinstance(one, classmethod | staticmethod)
                found[f"{name}.{member}"] = (
                    arguments_of(getattr(value, member)) if is_method else []
                )
    return found


def flags_of(verb):
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        dispatch([verb, "--help"])
    return sorted(set(re.findall(r"^  (--[\w.-]+)", output.getvalue(), re.MULTILINE)))


def public_api():
    names = {}
    for name in kerasmt.__all__:
        names |= describe(name, getattr(kerasmt, name))
    return {"names": names, "flags": {verb: flags_of(verb) for verb in VERBS}}


if __name__ == "__main__":
    for section, entries in public_api().items():
        for name, parts in entries.items():
            print(json.dumps([section, name, parts]))
