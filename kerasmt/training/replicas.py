"""The little that the loop needs from `tf.distribute`. One device is the case of one replica."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from kerasmt.errors import TrainingError, UserError

_PASSED_ON = {kind.__name__: kind for kind in (UserError, TrainingError)}


class Replicas:
    """The devices of a strategy, on one host or several.

    The methods that involve other hosts must be called by all of them, in the same order.
    """

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy = strategy
        self.count: int = strategy.num_replicas_in_sync
        local = self.local(self.distribute(range(self.count)))
        self.is_chief = 0 in local
        self.has_peers = len(local) < self.count
        self._local_count = len(local)
        self._sum = tf.function(
            lambda values: strategy.reduce("SUM", values, axis=None), reduce_retracing=True
        )

    def scope(self) -> contextlib.AbstractContextManager:
        return self.strategy.scope()

    def distribute(self, values: Sequence[Any]) -> Any:
        """Give each replica its own of `values`, which has one for every replica of every host."""
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: values[context.replica_id_in_sync_group]
        )

    def local(self, values: Any) -> tuple[Any, ...]:
        """The parts of a distributed value that lie on this host."""
        return self.strategy.experimental_local_results(values)

    def compile(self, function: Callable, jit_compile: bool) -> Callable:
        """A function that runs on every replica. XLA cannot hold communication between them."""
        if jit_compile:
            function = tf.function(function, jit_compile=True)
            if self.count == 1 and self.strategy is tf.distribute.get_strategy():
                return function
        return tf.function(
            lambda *arguments: self.strategy.run(function, args=arguments),
            reduce_retracing=not jit_compile,
        )

    def sum_over_hosts(self, sums: Mapping[str, Any]) -> dict[str, Any]:
        """Add up the hosts' sums, which have the same keys and shapes."""
        if not self.has_peers:
            return dict(sums)
        arrays = {name: np.asarray(sums[name], np.float64) for name in sorted(sums)}
        flat = self._sum_vector(np.concatenate([array.ravel() for array in arrays.values()]))
        parts = np.split(flat, np.cumsum([array.size for array in arrays.values()]))
        return {
            name: part.reshape(array.shape)
            for (name, array), part in zip(arrays.items(), parts, strict=False)
        }

    def from_chief(self, work: Callable[[], Any]) -> Any:
        """Let the chief alone do `work`. Every host gets its JSON-safe result, or its refusal."""
        if not self.has_peers:
            return work()
        message = b""
        if self.is_chief:
            try:
                message = json.dumps({"result": work()}).encode()
            except (UserError, TrainingError) as error:
                message = json.dumps({"error": type(error).__name__, "text": str(error)}).encode()
        length = int(self._sum_vector(np.array([len(message)]))[0])
        codes = self._sum_vector(np.frombuffer(message.ljust(length, b"\0"), np.uint8))
        answer = json.loads(codes.astype(np.uint8).tobytes())
        if "error" in answer:
            raise _PASSED_ON[answer["error"]](answer["text"])
        return answer["result"]

    def _sum_vector(self, vector: np.ndarray) -> np.ndarray:
        """Add up one vector from each host."""
        values = [
            tf.constant(vector if replica % self._local_count == 0 else 0 * vector, tf.float64)
            for replica in range(self.count)
        ]
        with self.watching_peers():
            return self._sum(self.distribute(values)).numpy()

    @contextlib.contextmanager
    def watching_peers(self) -> Iterator[None]:
        """Turn the failure of communication between hosts into an error for the user."""
        errors = tf.errors
        try:
            yield
        except (errors.UnavailableError, errors.AbortedError, errors.CancelledError) as error:
            if not self.has_peers:
                raise
            raise TrainingError(
                "Another worker has died or cannot be reached. Start all workers again with the "
                "same command to resume from the last checkpoint."
            ) from error
