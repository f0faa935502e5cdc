"""Bringing a run down from its mirror."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kerasmt.errors import UserError
from kerasmt.runs.folder import POINTER, RunFolder, pointer_text, set_logs_aside, write_atomically
from kerasmt.runs.remote.remote_run import (
    LOGS,
    LocalRun,
    RemoteRun,
    data_names,
    index_name,
    is_plain_file,
    state_name,
    whole_steps,
)
from kerasmt.runs.remote.storage import Listing, RemoteFolder

_LOG_OWNER = LOGS + "run-id"

logger = logging.getLogger("kerasmt")


def restore(remote: RemoteFolder, listing: Listing, local: LocalRun) -> list[str]:
    """Catch up with a mirror that is further on, or else fetch only what was lost here.

    Returns the names of the files that were fetched.
    """
    remote_steps, local_steps = whole_steps(listing), local.folder.steps()
    if not remote_steps:
        return []
    _refuse_another_run(RemoteRun(remote, listing), local.folder)
    logs_moved = _move_other_logs_aside(remote, listing, local)
    if not local_steps or local_steps[-1] < remote_steps[-1]:
        logger.info("Fetching the run from %s, at step %d.", remote.label, remote_steps[-1])
        return _catch_up(remote, listing, local)
    lost = _lost_files(listing, local, logs_moved) + _cut_tensors(remote, listing, local)
    for name in lost:
        remote.download(name, local.path(name))
    if lost:
        logger.info("Fetched missing or cut files from %s: %s", remote.label, ", ".join(lost))
    return lost


def _download_checkpoint(
    remote: RemoteFolder, names: Iterable[str], step: int, folder: Path
) -> list[str]:
    """Fetch a checkpoint, which has no index until it is whole. Returns its files' names."""
    (folder / index_name(step)).unlink(missing_ok=True)
    fetched = [state_name(step), *data_names(step, names), index_name(step)]
    for name in fetched:
        remote.download(name, folder / name)
    return fetched


def _catch_up(remote: RemoteFolder, listing: Listing, local: LocalRun) -> list[str]:
    """The newest checkpoint comes last, so that a run interrupted here is still behind."""

    def differs(name: str) -> bool:
        return not remote.matches(name, listing, local.path(name))

    fetched = [name for name in listing if is_plain_file(name) and differs(name)]
    for name in fetched:
        remote.download(name, local.path(name))
    for step in whole_steps(listing):
        if any(map(differs, [index_name(step), *data_names(step, listing)])):
            fetched += _download_checkpoint(remote, listing, step, local.folder.path)
        else:
            remote.download(state_name(step), local.path(state_name(step)))
        write_atomically(local.path(POINTER), pointer_text(local.folder.steps()))
    return fetched


def _lost_files(listing: Listing, local: LocalRun, logs_moved: bool) -> list[str]:
    """Single log files are removed on purpose, so logs count as lost only if all are gone."""
    present = set(local.plain_names())
    has_logs = not logs_moved and any(name.startswith(LOGS) for name in present)
    missing = [name for name in listing if is_plain_file(name) and name not in present]
    return [name for name in missing if not (has_logs and name.startswith(LOGS))]


def _cut_tensors(remote: RemoteFolder, listing: Listing, local: LocalRun) -> list[str]:
    """Local tensor files that are shorter than the mirror's copies of the same checkpoint."""
    return [
        name
        for step in whole_steps(listing)
        for name in data_names(step, listing)
        if not local.path(name).exists() or local.path(name).stat().st_size < listing[name].size
        if remote.matches(index_name(step), listing, local.path(index_name(step)))
    ]


def _move_other_logs_aside(remote: RemoteFolder, listing: Listing, local: LocalRun) -> bool:
    """An earlier run of this name may have left its logs here, though not its checkpoints."""
    owner = local.path(_LOG_OWNER)
    if _LOG_OWNER not in listing or not owner.exists():
        return False
    if remote.matches(_LOG_OWNER, listing, owner):
        return False
    entries = [path for path in local.logs.iterdir() if not path.name.startswith("earlier-")]
    set_logs_aside(local.logs, sorted(entries, key=lambda entry: entry == owner))
    return True


def _refuse_another_run(remote: RunFolder, local: RunFolder) -> None:
    remote_id, local_id = _run_id(remote), _run_id(local)
    if remote_id and local_id and remote_id != local_id:
        raise UserError(
            f"{remote.path} and {local.path} are different runs of the same name. "
            "Choose another --name or --mirror, or move one of the two away."
        )


def _run_id(folder: RunFolder) -> str | None:
    for step in reversed(folder.steps()):
        with suppress(OSError, ValueError, KeyError):
            return str(folder.read_state(step)["run_id"])
    return None
