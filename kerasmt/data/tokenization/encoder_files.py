"""The files of a pretrained encoder, in Hugging Face's layout."""

import json
from pathlib import Path
from typing import Any

from kerasmt.errors import UserError, import_extra
from kerasmt.runs.folder import CONFIG

ARCHITECTURE, TOKENS, WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"
_SCHEME = "hf://"
# For each kind, the rows of its table of positions that no token can take.
_RESERVED_POSITIONS = {"bert": 0, "distilbert": 0, "roberta": 2, "xlm-roberta": 2}


def is_pretrained(location: str | Path) -> bool:
    """Whether a MODEL argument names a pretrained encoder rather than a run."""
    folder = Path(location)
    in_folder = (folder / ARCHITECTURE).is_file() and not (folder / CONFIG).exists()
    return str(location).startswith(_SCHEME) or in_folder


def fetch_pretrained(location: str) -> Path:
    """A local folder with the encoder's files. The hub's own client downloads and caches them."""
    if not location.startswith(_SCHEME):
        folder = Path(location)
        read_architecture((folder / ARCHITECTURE).read_bytes(), location)
        for name in (TOKENS, WEIGHTS):
            if not (folder / name).is_file():
                raise UserError(f"{location} has no {name}. Save the encoder again with one.")
        return folder
    # The small files first, so that an unsuitable model is refused before its weights come.
    read_architecture(_download(location, ARCHITECTURE).read_bytes(), location)
    _download(location, TOKENS)
    return _download(location, WEIGHTS).parent


def read_architecture(content: bytes, name: str) -> dict[str, Any]:
    """A `config.json` of a kind that can be used."""
    try:
        architecture = json.loads(content)
        kind = architecture["model_type"]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"The {ARCHITECTURE} of {name} names no model_type.") from None
    if kind not in _RESERVED_POSITIONS:
        raise UserError(
            f"{name} is a {kind} model. Choose an encoder of one of these kinds: "
            f"{', '.join(_RESERVED_POSITIONS)}."
        )
    return architecture


def longest_input(architecture: dict[str, Any]) -> int:
    """The most tokens that the encoder reads."""
    return architecture["max_position_embeddings"] - _RESERVED_POSITIONS[architecture["model_type"]]


def _download(location: str, name: str) -> Path:
    hub = import_extra("huggingface_hub", "pretrained", "A pretrained encoder")
    try:
        return Path(hub.hf_hub_download(location.removeprefix(_SCHEME).strip("/"), name))
    except Exception as error:  # Those of the hub, of its HTTP client and of the disk.
        raise UserError(
            f"Cannot fetch {name} of {location}: {str(error).strip().splitlines()[0]} "
            "Check the name, which looks like hf://OWNER/MODEL, or give a folder with its files."
        ) from error
