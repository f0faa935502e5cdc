"""This process's place among the workers, from `TF_CONFIG` or Slurm. No TensorFlow."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from kerasmt.config.base import Settings, flag, flatten
from kerasmt.config.data import DataConfig
from kerasmt.errors import UserError

_EXAMPLE = (
    '{"cluster": {"worker": ["host1:2222", "host2:2222"]}, "task": {"type": "worker", "index": 0}}'
)
# Below the range from which Linux picks the ports of outgoing connections.
_SLURM_PORTS = range(20_000, 30_000)
_STEPS_APART = 31
# Paths may differ from host to host, and the rest concerns one host alone.
_OWN_SETTINGS = (
    "log_dir",
    "checkpoint_dir",
    "mirror",
    "init_from",
    "devices",
    "time_limit",
    "report",
)


class Address(NamedTuple):
    host: str
    port: int
    """0 stands for any free port."""

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Cluster:
    """What a worker knows before it has met the others. The chief has rank 0."""

    size: int
    rank: int
    address: Address
    chief: Address


def find_cluster(environment: Mapping[str, str] = os.environ) -> Cluster | None:
    """None for a process that trains alone. `TF_CONFIG` takes precedence over Slurm."""
    if text := environment.get("TF_CONFIG", "").strip():
        cluster = _from_tf_config(text)
    else:
        cluster = _from_slurm(environment)
    return cluster if cluster and cluster.size > 1 else None


def shared_settings(config: Settings) -> dict[str, Any]:
    """The settings that all workers must have alike, by flag."""
    plain = config.without_paths() if isinstance(config, DataConfig) else config.model_dump()
    shared = {name: value for name, value in plain.items() if name not in _OWN_SETTINGS}
    return {flag(name): value for name, value in flatten(shared).items()}


def _from_tf_config(text: str) -> Cluster | None:
    try:
        config = json.loads(text)
    except json.JSONDecodeError as error:
        raise _wrong(f"is not JSON ({error})") from None
    match config:
        case {"cluster": dict(jobs), "task": {"type": str(job), "index": int() | str() as index}}:
            tasks = _tasks(jobs)
        case dict() if not config:
            return None
        case _:
            raise _wrong('needs a "cluster", and a "task" with a "type" and an "index"')
    own = f"{job} {index}"
    if own not in tasks:
        raise _wrong(f"makes this process {own}, but its cluster has {', '.join(tasks) or 'none'}")
    addresses = list(tasks.values())
    return Cluster(len(tasks), list(tasks).index(own), tasks[own], addresses[0])


def _tasks(jobs: Mapping[str, Any]) -> dict[str, Address]:
    """Addresses by names such as "worker 1", with the chief's first."""
    tasks: dict[str, Address] = {}
    for job, addresses in sorted(jobs.items()):
        if not isinstance(addresses, list):
            raise _wrong(f'needs a list of addresses for "{job}"')
        if addresses and job not in ("chief", "worker"):
            raise _wrong(f'has a "{job}" job, but kerasmt uses only "chief" and "worker"')
        tasks |= {f"{job} {index}": _address(text) for index, text in enumerate(addresses)}
    if "chief 1" in tasks:
        raise _wrong("has more than one chief")
    if len(set(tasks.values())) < len(tasks):
        raise _wrong("gives two tasks the same address")
    return tasks


def _address(text: Any) -> Address:
    parts = re.fullmatch(r"([\w.-]+):(\d+)", str(text))
    if not parts or not 0 < int(parts[2]) < 2**16:
        raise _wrong(f"has {text!r} where a host name or IPv4 address and a port belong")
    return Address(parts[1], int(parts[2]))


def _wrong(problem: str) -> UserError:
    return UserError(f"TF_CONFIG {problem}. Unset it to train alone, or follow this: {_EXAMPLE}")


def _from_slurm(environment: Mapping[str, str]) -> Cluster | None:
    """Only `srun` sets the step's variables: a batch script that asks for tasks is one process.

    TensorFlow's `SlurmClusterResolver` fails without GPUs, overwrites `CUDA_VISIBLE_DEVICES`, and
    gives out the wrong addresses on node[9-10] or with tasks dealt round the nodes. Here each
    task names its own node, and has to know only the first.
    """
    try:
        size = int(environment.get("SLURM_STEP_NUM_TASKS", 1))
        if size == 1:
            return None
        rank = int(environment["SLURM_PROCID"])
        step = _STEPS_APART * int(environment["SLURM_JOB_ID"]) + int(environment["SLURM_STEP_ID"])
        nodes, own_node = environment["SLURM_STEP_NODELIST"], environment["SLURMD_NODENAME"]
    except (KeyError, ValueError) as error:
        raise UserError(
            f"Slurm's variables are incomplete ({error}). Start kerasmt with srun, pass all SLURM "
            "variables on to it, or describe the workers in TF_CONFIG."
        ) from None
    first_node = re.sub(r"\[(\d+)[^\]]*\]", r"\1", nodes).split(",")[0]
    chief = Address(first_node, _SLURM_PORTS[step % len(_SLURM_PORTS)])
    return Cluster(size, rank, Address(own_node, 0) if rank else chief, chief)
