"""A local folder for a MODEL argument."""

from pathlib import Path

from kerasmt.errors import UserError


def locate(model: str | Path, checkpoint: str | int = "best", average: int = 1) -> Path:
    """The folder of a run or an export."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        raise UserError(f"{model} is not a folder. Give a run's folder, such as checkpoints/RUN.")
    return folder
