"""The workers meet at the chief's address, before TensorFlow takes their ports. No TensorFlow.

TensorFlow waits an hour for a missing worker, deaf to Ctrl-C, and hangs if workers differ in their
number of devices. It is started only when neither can happen.
"""

import contextlib
import json
import logging
import select
import socket
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from kerasmt.distributed.cluster import Address, Cluster
from kerasmt.errors import TrainingError, UserError

logger = logging.getLogger("kerasmt")
_PATIENCE_SECONDS = 600.0
_MESSAGE_SECONDS = 5.0
_RETRY_SECONDS = 0.2
_LONGEST_MESSAGE = 2**20
_REMEDY = "Start the same command on every host, and check that they can reach each other's ports."

Facts = Mapping[str, Any]


class _Member(NamedTuple):
    connection: socket.socket
    address: str
    facts: Facts

    def has_left(self) -> bool:
        """A worker says nothing after its greeting, so all there can be to read is the end."""
        return bool(select.select([self.connection], [], [], 0)[0])


def meet(cluster: Cluster, facts: Facts, patience: float = _PATIENCE_SECONDS) -> list[str]:
    """Wait until all workers are there, and return their addresses by rank. `facts` must agree."""
    facts = {"The number of workers": cluster.size, **facts}
    if cluster.rank == 0:
        return _host(cluster, facts, patience)
    with _listen(cluster.address) as reserved:
        address = Address(cluster.address.host, reserved.getsockname()[1])
        greeting = {"rank": cluster.rank, "address": str(address), "facts": facts}
        return _join(cluster.chief, greeting, patience)


def refuse_differences(ranked: Mapping[int, Facts]) -> None:
    """Raise `UserError` if any worker's facts are not the chief's."""
    for rank, facts in ranked.items():
        differences = [
            f"  {name} is {ranked[0].get(name)} on the chief, and {facts.get(name)} there\n"
            for name in {**ranked[0], **facts}
            if facts.get(name) != ranked[0].get(name)
        ]
        if differences:
            raise UserError(
                f"Worker {rank} was not started like the chief:\n{''.join(differences)}"
                "Run the same command on every host, with the same data and number of devices."
            )


def _host(cluster: Cluster, facts: Facts, patience: float) -> list[str]:
    logger.info("Waiting at %s until all %d workers are there.", cluster.chief, cluster.size)
    members: dict[int, _Member] = {}
    with contextlib.ExitStack() as connections:
        try:
            with _listen(cluster.chief) as server:
                deadline = time.monotonic() + patience
                while missing := _missing(members, cluster.size):
                    if time.monotonic() > deadline:
                        raise TrainingError(
                            f"After {patience:.0f} seconds, no word has come from worker "
                            f"{', '.join(map(str, missing))} of {cluster.size}. {_REMEDY}"
                        )
                    _admit(server, connections, members)
                    refuse_differences({0: facts} | {n: one.facts for n, one in members.items()})
        except (UserError, TrainingError) as error:
            _tell(members, {"refusal" if isinstance(error, UserError) else "failure": str(error)})
            raise
        addresses = [str(cluster.chief), *(members[n].address for n in range(1, cluster.size))]
        _tell(members, {"addresses": addresses})
    return addresses


def _missing(members: Mapping[int, _Member], size: int) -> list[int]:
    return [rank for rank in range(1, size) if rank not in members or members[rank].has_left()]


def _admit(
    server: socket.socket, connections: contextlib.ExitStack, members: dict[int, _Member]
) -> None:
    """Take in the next caller, if it is a worker: schedulers probe ports, too."""
    server.settimeout(_RETRY_SECONDS)
    with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as stranger:
        connection = stranger.enter_context(server.accept()[0])
        match _receive(connection, _MESSAGE_SECONDS):
            case {"rank": int(rank), "address": str(address), "facts": dict(facts)} if rank > 0:
                connections.enter_context(stranger.pop_all())
                member = _Member(connection, address, facts)
                if rank in members and not members[rank].has_left():
                    refusal = f"Two processes are worker {rank}. Give each its own task index."
                    _tell({rank: member}, {"refusal": refusal})
                    raise UserError(refusal)
                members[rank] = member


def _join(chief: Address, greeting: Facts, patience: float) -> list[str]:
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with (
            contextlib.suppress(OSError, ValueError),
            socket.create_connection(chief, _MESSAGE_SECONDS) as connection,
        ):
            _send(connection, greeting)
            match _receive(connection, patience + _MESSAGE_SECONDS):
                case {"addresses": list(addresses)}:
                    return addresses
                case {"refusal": text}:
                    raise UserError(text)
                case {"failure": text}:
                    raise TrainingError(text)
        time.sleep(_RETRY_SECONDS)
    raise TrainingError(
        f"After {patience:.0f} seconds, the chief has not answered at {chief}. {_REMEDY}"
    )


def _listen(address: Address) -> socket.socket:
    """Other hosts may know this one by a name that means something else here, or nothing."""
    interface = address.host if address.host in ("localhost", "127.0.0.1") else ""
    try:
        return socket.create_server((interface, address.port), backlog=socket.SOMAXCONN)
    except OSError as error:
        raise UserError(
            f"Cannot listen at {address}: {error.strerror}. Is an earlier worker still running? "
            "Otherwise choose another port in TF_CONFIG, or submit the Slurm job again."
        ) from None


def _tell(members: Mapping[int, _Member], message: Facts) -> None:
    for member in members.values():
        with contextlib.suppress(OSError):
            _send(member.connection, message)


def _send(connection: socket.socket, message: Facts) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def _receive(connection: socket.socket, seconds: float) -> Any:
    connection.settimeout(seconds)
    with connection.makefile("rb") as stream:
        return json.loads(stream.readline(_LONGEST_MESSAGE))
