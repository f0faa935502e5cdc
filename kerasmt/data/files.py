"""Opening and identifying a corpus's files: local or remote, plain or compressed."""

import bz2
import gzip
import hashlib
import logging
import lzma
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast
from urllib.parse import unquote, urlsplit

from kerasmt.documents.formats import SUFFIXES
from kerasmt.errors import UserError, import_extra
from kerasmt.runs.cache import cache_key, cached

logger = logging.getLogger("kerasmt")

_COMPRESSIONS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
COMPRESSION_SUFFIXES = tuple(_COMPRESSIONS)
_IN_FOLDERS = {suffix for suffix, kind in SUFFIXES.items() if kind != "html"} - {".pot"}
_SECONDS_OF_SILENCE = 60


def plain_name(location: str) -> PurePosixPath:
    """A file's name in lower case, without its folder, a URL's query or a compression suffix."""
    name = _name(location)
    return PurePosixPath(name.stem) if name.suffix in _COMPRESSIONS else name


def local_file(location: str) -> Path:
    """Where a file lies on this machine. A URL is downloaded the first time."""
    if _is_remote(location):
        entry = cached("downloads", cache_key(location), lambda to: _download(location, to))
        return entry / "content"
    path = Path(unquote(urlsplit(location).path) if "://" in location else location).expanduser()
    try:
        path.stat()
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot read {location}: {getattr(error, 'strerror', error)}. Check the path."
        ) from None
    if not path.is_file():
        kind = "a folder" if path.is_dir() else "a pipe or device, which can be read only once"
        raise UserError(f"{location} is {kind}. Name a file.")
    return path


def folder_files(location: str) -> list[str]:
    """The PO and XLIFF files at any depth of a local folder, but for hidden ones and copies."""
    folder = Path(location).expanduser()
    return sorted(
        str(path)
        for path in (folder.rglob("*") if location and folder.is_dir() else ())
        if plain_name(path.name).suffix in _IN_FOLDERS
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    )


@contextmanager
def open_file(location: str) -> Iterator[IO[bytes]]:
    """A file's bytes, decompressed as its name says. A failure to read is a `UserError`."""
    path = local_file(location)
    try:
        with _COMPRESSIONS.get(_name(location).suffix, open)(path, "rb") as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        remedy = f"Delete {path.parent} to fetch it again." if _is_remote(location) else ""
        raise UserError(
            f"Cannot read {location}: {getattr(error, 'strerror', None) or error}. "
            + (remedy or "Check that it is readable, complete, and what its name says.")
        ) from error


def fingerprint(location: str) -> str:
    """The SHA-256 of a file's content, after any decompression, or of a folder's files."""
    if files := folder_files(location):
        folder = Path(location).expanduser()
        listing = [f"{Path(file).relative_to(folder)} {fingerprint(file)}" for file in files]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()

    def content_digest() -> str:
        with open_file(location) as stream:
            return _digest(stream)

    if _name(location).suffix not in _COMPRESSIONS:
        return content_digest()
    # Decompressing takes many times longer than hashing, so its outcome is remembered.
    with open_file(location), local_file(location).open("rb") as compressed:
        key = cache_key(_digest(compressed), _name(location).suffix)
    entry = cached("digests", key, lambda to: (to / "sha256").write_text(content_digest()))
    return (entry / "sha256").read_text()


def _digest(stream: IO[bytes]) -> str:
    return hashlib.file_digest(cast(Any, stream), "sha256").hexdigest()


def _is_remote(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


def _name(location: str) -> PurePosixPath:
    path = unquote(urlsplit(location).path) if "://" in location else location
    return PurePosixPath(Path(path).name.lower())


def _download(url: str, folder: Path) -> None:
    logger.info("Downloading %s", url)
    fetch = _fetch_web if url.startswith(("http://", "https://")) else _fetch_object
    try:
        with (folder / "content").open("wb") as file:
            fetch(url, file)
    except UserError:
        raise
    except Exception as error:  # Each protocol's client has exceptions of its own.
        raise UserError(
            f"Cannot download {url}: {type(error).__name__}: {error}. "
            "Check the address, or download the file yourself and give its path."
        ) from error


def _fetch_web(url: str, file: IO[bytes]) -> None:
    from urllib.request import urlopen

    from tqdm import tqdm

    with urlopen(url, timeout=_SECONDS_OF_SILENCE) as response:
        size = int(response.headers.get("Content-Length", 0))
        with tqdm.wrapattr(response, "read", size or None, disable=None, leave=False) as watched:
            shutil.copyfileobj(watched, file)
    if file.tell() < size:
        raise EOFError(f"the connection closed after {file.tell():,} of {size:,} bytes")


def _fetch_object(url: str, file: IO[bytes]) -> None:
    import fsspec

    if url.startswith("s3://"):
        import_extra("s3fs", "s3", f"Reading {url}")
    with fsspec.open(url, "rb") as stream:
        shutil.copyfileobj(stream, file)
