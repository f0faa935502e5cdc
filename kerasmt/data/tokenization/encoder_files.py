"""The files of a pretrained encoder, in Hugging Face's layout."""

from pathlib import Path

from kerasmt.data.tokenization.encoder_architecture import read_architecture
from kerasmt.errors import UserError, import_extra
from kerasmt.runs.folder import CONFIG

ARCHITECTURE, TOKENS, WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"
_SCHEME = "hf://"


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


def _download(location: str, name: str) -> Path:
    hub = import_extra("huggingface_hub", "pretrained", "A pretrained encoder")
    try:
        return Path(hub.hf_hub_download(location.removeprefix(_SCHEME).strip("/"), name))
    except Exception as error:  # Those of the hub, of its HTTP client and of the disk.
        raise UserError(
            f"Cannot fetch {name} of {location}: {str(error).strip().splitlines()[0]} "
            "Check the name, which looks like hf://OWNER/MODEL, or give a folder with its files."
        ) from error


def read_weights(folder: Path) -> dict:
    import safetensors.numpy

    return safetensors.numpy.load_file(folder / WEIGHTS)
