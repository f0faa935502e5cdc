"""A published model's weights by name, whatever files and number types they are stored in."""

import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import safetensors

from kerasmt.errors import UserError
from kerasmt.models.pretrained import torch_files
from kerasmt.models.pretrained.hub import Repository

Readers = dict[str, Callable[[], np.ndarray]]

_FORMATS, _INDEX = ("model.safetensors", "pytorch_model.bin"), ".index.json"
_UNREADABLE = (safetensors.SafetensorError, torch_files.DamageError)


class Tensors(Mapping[str, np.ndarray]):
    """Each is read when it is asked for, as float32, so that only one need be in memory."""

    def __init__(self, repository: Repository, files: list[str]) -> None:
        # This teaches NumPy bfloat16. It takes half a second, which no other command should pay.
        import ml_dtypes  # noqa: F401

        self._repository, self.files = repository, files
        self._readers: dict[str, tuple[str, Callable[[], np.ndarray]]] = {}
        for file in files:
            path = repository.path(file)
            index = _safetensors if file.endswith(".safetensors") else torch_files.readers
            try:
                self._readers |= {name: (file, read) for name, read in index(path).items()}
            except _UNREADABLE as error:
                raise repository.damaged(file, error) from None

    def __getitem__(self, name: str) -> np.ndarray:
        file, read = self._readers[name]
        try:
            array = read()
        except _UNREADABLE as error:
            raise self._repository.damaged(file, error) from None
        if array.dtype.name not in ("float16", "bfloat16", "float32", "float64"):
            raise UserError(
                f"{name} of {self._repository.name} is stored as {array.dtype}. "
                "Choose a model that is not quantised."
            )
        return array.astype(np.float32, copy=False)

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


def read_tensors(repository: Repository) -> Tensors:
    """From safetensors if there are any, or else from PyTorch's files. Either may be in shards."""
    for file in _FORMATS:
        if repository.has(file):
            return Tensors(repository, [file])
        if repository.has(file + _INDEX):
            shards = repository.json(file + _INDEX).get("weight_map")
            if not isinstance(shards, dict):
                raise repository.damaged(file + _INDEX, "it has no weight_map")
            return Tensors(repository, sorted(set(map(str, shards.values()))))
    raise repository.lacks(" or ".join(_FORMATS))


def _safetensors(path: Path) -> Readers:
    def read(name: str) -> np.ndarray:
        # The file is mapped anew each time, or all that was read would stay in memory.
        with safetensors.safe_open(path, "numpy") as file:
            return file.get_tensor(name)

    with safetensors.safe_open(path, "numpy") as file:
        return {name: functools.partial(read, name) for name in file.keys()}  # noqa: SIM118
