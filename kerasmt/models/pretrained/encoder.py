"""The files of a pretrained encoder, for a classifier or a quality estimator to start from."""

from pathlib import Path

from kerasmt.data.files import fingerprint
from kerasmt.data.tokenization.encoder_architecture import read_architecture
from kerasmt.models.pretrained.hub import SETTINGS, Repository
from kerasmt.models.pretrained.tensors import read_tensors
from kerasmt.models.pretrained.token_files import JSON_MODEL


def fetch_encoder(location: str) -> Path:
    """A local folder with the encoder's files.

    The small ones come first, so that an unsuitable model is refused before its weights.
    """
    repository = Repository.open(location)
    read_architecture(repository.path(SETTINGS).read_bytes(), location)
    repository.path(JSON_MODEL)
    read_tensors(repository)
    return repository.path(SETTINGS).parent


def encoder_fingerprint(folder: Path) -> str:
    """The hash of each file of weights."""
    files = read_tensors(Repository.open(folder)).files
    return " ".join(fingerprint(str(folder / file)) for file in files)
