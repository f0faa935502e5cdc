"""The folder for what can be made again: downloads, learned tokenizers and encoded corpora."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs

from kerasmt.errors import UserError


def cache_folder() -> Path:
    """`KERASMT_CACHE`, or else the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("KERASMT_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("kerasmt")


def cache_key(*parts: object) -> str:
    """A short name for everything that decides an entry's content, given as plain data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def cached(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """The folder of an entry. If it is missing, `build` fills an empty folder to make it.

    An entry appears whole or not at all. Of processes that start together one builds it and the
    others wait, and the next builder clears away what a killed one left.
    """
    entry = cache_folder() / kind / key
    if entry.is_dir():
        return entry
    import filelock  # It imports asyncio, which a command that finds its entry can do without.

    partial = entry.with_suffix(".partial")
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(entry.with_suffix(".lock")):
            if not entry.is_dir():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                try:
                    build(partial)
                    _flush(partial)
                    partial.rename(entry)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise UserError(
            f"Cannot write to the cache in {cache_folder()}: {error.strerror or error}. "
            "Set KERASMT_CACHE to a folder with room."
        ) from error
    return entry


def _flush(folder: Path) -> None:
    """Put the files on disk, so that a power cut cannot leave a named entry without content."""
    for path in folder.iterdir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
