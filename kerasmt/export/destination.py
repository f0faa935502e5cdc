"""An output folder that appears whole or not at all, and never replaces a file."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kerasmt.errors import UserError
from kerasmt.models.export_description import DESCRIPTION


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
        parent = folder if in_place else folder.parent
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-export-", dir=parent) as scratch:
            stage = Path(scratch, "export")  # Unlike `scratch`, it gets the usual permissions.
            stage.mkdir()
            yield stage
            _refuse_if_occupied(folder, apart_from=Path(scratch).name)
            if in_place:
                for path in sorted(stage.iterdir(), key=lambda path: path.name == DESCRIPTION):
                    path.rename(folder / path.name)
            else:
                stage.rename(folder)


def _refuse_if_occupied(folder: Path, apart_from: str = "") -> None:
    if folder.is_dir():
        found = next((path.name for path in folder.iterdir() if path.name != apart_from), None)
        problem = found and f"already holds {found}"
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
        raise UserError(f"Cannot write --output {folder}: {error}") from error
