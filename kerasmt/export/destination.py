"""An output folder that appears whole or not at all, and never replaces a file."""

import contextlib
import errno
import os
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from kerasmt.errors import TrainingError, UserError
from kerasmt.models.export_description import DESCRIPTION

_SCRATCH = ".partial-export"
_STAGE, _MOVING = "export", "moving.txt"


def check_destination(output: str | Path) -> Path:
    """`output` as a path, if it is a new or empty local folder."""
    if "://" in str(output):
        raise UserError(f"--output {output} must be a local folder. Export first, then upload it.")
    folder = Path(output).expanduser()
    with _explaining_errors(folder):
        _refuse_if_occupied(folder)
        if file := next((parent for parent in folder.parents if parent.is_file()), None):
            raise UserError(f"--output {folder} cannot be made, because {file} is a file.")
    return folder


@contextlib.contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose contents become `folder`'s if the block succeeds."""
    with _explaining_errors(folder):
        # A folder that exists may be a mount point or the working folder, which a rename cannot
        # replace. It is filled from within, and the description comes last.
        in_place = folder.is_dir()
        beside = folder.parent / f"{_SCRATCH}-{zlib.crc32(os.fsencode(folder.name)):x}"
        with _held(folder / _SCRATCH if in_place else beside, folder) as scratch:
            stage = scratch / _STAGE
            for path in [*_leftovers(folder), scratch / _MOVING, stage]:
                if path != scratch:
                    _remove(path)
            stage.mkdir()
            yield stage
            _refuse_if_occupied(folder)
            if in_place:
                names = sorted((path.name for path in stage.iterdir()), key=_is_description)
                (scratch / _MOVING).write_text("\n".join(names), "utf-8")
                for name in names:
                    (stage / name).rename(folder / name)
            else:
                stage.rename(folder)


@contextlib.contextmanager
def _held(scratch: Path, folder: Path) -> Iterator[Path]:
    """`scratch` for this process alone. The system frees the lock of one that is killed."""
    scratch.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(scratch / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another export is writing {folder}. Wait for it, or stop it.") from None
    try:
        yield scratch
    finally:
        lock.release()
        shutil.rmtree(scratch, ignore_errors=True)


def _leftovers(folder: Path) -> list[Path]:
    """What unfinished exports put into `folder`: scratch folders, and files already moved out."""
    scratch = folder / _SCRATCH
    moved = []
    if (scratch / _MOVING).is_file() and any(scratch.glob(f"{_STAGE}/*")):
        moved = [folder / name for name in (scratch / _MOVING).read_text("utf-8").splitlines()]
    return [path for path in folder.glob("*") if path in moved or path.name.startswith(_SCRATCH)]


def _is_description(name: str) -> tuple[bool, bool]:
    """Where there is no `export.json`, it is `config.json` that makes a folder a model."""
    return name == DESCRIPTION, name == "config.json"


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _refuse_if_occupied(folder: Path) -> None:
    if folder.is_dir():
        found = min(set(folder.iterdir()) - set(_leftovers(folder)), default=None)
        problem = found and f"already holds {found.name}"
    else:
        problem = "is a file" if folder.exists() or folder.is_symlink() else None
    if problem:
        raise UserError(
            f"--output {folder} {problem}, and an export replaces nothing. "
            "Give a new or empty folder."
        )


@contextlib.contextmanager
def _explaining_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = TrainingError if error.errno in (errno.ENOSPC, errno.EDQUOT) else UserError
        raise kind(f"Cannot write --output {folder}: {error}") from error
