"""PyTorch's `.bin` files of weights, read without PyTorch and without running what they hold.

Such a file is a pickle, which may name any function to call. Here it gets only stand-ins that
describe tensors. Since PyTorch 1.6 the pickle and the numbers are members of a zip archive. Before
that, as in many OPUS-MT models, they simply follow one another.
"""

import collections
import contextlib
import functools
import math
import pickle
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from kerasmt.errors import UserError

_OLD_MAGIC = 0x1950A86A20F9469CFC6C
_COUNT_BYTES = 8
_STORAGES: dict[str, Any] = {
    "DoubleStorage": np.float64,
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": "bfloat16",  # `Tensors` has taught NumPy this name.
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "CharStorage": np.int8,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}


class DamageError(Exception):
    """The file is cut short, or is not what its name says."""


class _Storage(NamedTuple):
    key: str
    dtype: np.dtype
    size: int


class _Tensor(NamedTuple):
    """A view of a storage. The offset and the strides count numbers, not bytes."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: IO[bytes], path: Path) -> None:
        super().__init__(stream)
        self.path = path
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _Tensor(*arguments[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", _ if name in _STORAGES:
                return name
        raise UserError(
            f"{self.path} holds more than weights: it asks to run {module}.{name}, which kerasmt "
            "never does. If you trust the file, save its weights again as safetensors."
        )

    def persistent_load(self, pid: Any) -> _Storage:
        _, kind, key, _device, size = pid[:5]
        return self.storages.setdefault(key, _Storage(key, np.dtype(_STORAGES[kind]), size))


Content = Callable[[_Storage], bytes]


def readers(path: Path) -> dict[str, Callable[[], np.ndarray]]:
    """For each tensor's name, a function that reads it."""
    with _as_damage(), path.open("rb") as stream:
        is_zip = stream.read(2) == b"PK"
        stream.seek(0)
        tensors, content = _open_zip(path) if is_zip else _open_old(stream, path)
        if not all(isinstance(one, _Tensor) and isinstance(n, str) for n, one in tensors.items()):
            raise ValueError("it is not a list of named tensors")
    return {name: functools.partial(_read, one, content) for name, one in tensors.items()}


def _open_zip(path: Path) -> tuple[Any, Content]:
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{root}/data.pkl") as stream:
            tensors = _Unpickler(stream, path).load()

    def content(storage: _Storage) -> bytes:
        with zipfile.ZipFile(path) as archive:
            return archive.read(f"{root}/data/{storage.key}")

    return tensors, content


def _open_old(stream: IO[bytes], path: Path) -> tuple[Any, Content]:
    """Five pickles come first: three of a header, the tensors, and the order of the storages."""
    magic, _version, _system = (_Unpickler(stream, path).load() for _ in range(3))
    if magic != _OLD_MAGIC:
        raise ValueError("it is not PyTorch's")
    unpickler = _Unpickler(stream, path)
    tensors, keys = unpickler.load(), _Unpickler(stream, path).load()
    starts, end = {}, stream.tell()
    for storage in (unpickler.storages[key] for key in keys):
        starts[storage.key] = end + _COUNT_BYTES
        end = starts[storage.key] + storage.size * storage.dtype.itemsize
    if end > path.stat().st_size:
        raise ValueError(f"it should have {end:,} bytes")

    def content(storage: _Storage) -> bytes:
        with path.open("rb") as file:
            file.seek(starts[storage.key])
            return file.read(storage.size * storage.dtype.itemsize)

    return tensors, content


def _read(tensor: _Tensor, content: Content) -> np.ndarray:
    with _as_damage():
        numbers, dtype = content(tensor.storage), tensor.storage.dtype
        if math.prod(tensor.shape) * dtype.itemsize > len(numbers):
            raise ValueError("a tensor is larger than its storage")
        # NumPy refuses a view that reaches beyond its buffer.
        strides = [stride * dtype.itemsize for stride in tensor.strides]
        return np.ndarray(tensor.shape, dtype, numbers, tensor.offset * dtype.itemsize, strides)


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # A broken pickle can raise an error of any kind.
        raise DamageError(str(error) or type(error).__name__) from error
