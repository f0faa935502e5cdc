"""Train what export_step.py wrote, on JAX's XLA runtime, and time its gradients and its update.

    python benchmarks/run_exported_step.py FOLDER... --seeds 1 2

This needs only JAX. The host does not wait for each step here, as the trainer does, and the times
include JAX's own cost of a call.
"""

import argparse
import gzip
import json
import re
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.extend
import numpy as np

State = dict[str, jax.Array]
_ALIAS = re.compile(r"parameter_number = (\d+) : i64}, output_index = array<i64: (\d+)>")
_ROUNDS, _CALLS_IN_A_ROUND = 5, 20


class Program:
    """A compiled program. It donates the variables that it writes, and returns them last."""

    def __init__(self, text: str, captured: Sequence[str]) -> None:
        self._executable = jax.extend.backend.get_backend().compile_and_load(
            text, jax.devices()[:1]
        )
        self._captured = captured
        self._aliases = [(int(given), int(returned)) for given, returned in _ALIAS.findall(text)]

    def __call__(self, state: State, *arguments: jax.Array) -> jax.Array:
        outputs = self._executable.execute([*arguments, *(state[name] for name in self._captured)])
        for given, returned in self._aliases:
            state[self._captured[given - len(arguments)]] = outputs[returned]
        return outputs[0]


class Run:
    def __init__(self, folder: Path) -> None:
        self.facts = json.loads(gzip.decompress((folder / "run.json.gz").read_bytes()))
        self._arrays = dict(np.load(folder / "arrays.npz"))
        self._programs = {name: Program(*one) for name, one in self.facts["programs"].items()}
        pairs = zip(self._arrays.pop("train"), self._arrays.pop("counts"), strict=True)
        self._batches = jax.device_put(list(pairs))

    def validation_loss(self, seed: int) -> float:
        """Of the averaged weights, after all of the run's steps."""
        random, steps = np.random.default_rng(seed), self.facts["steps"]
        state, count = self._start(random), len(self._batches)
        order = np.concatenate([random.permutation(count) for _ in range(0, steps, count)])
        for step, number in enumerate(order[:steps]):
            seeds = jax.device_put(random.integers(0, 2**30, state["seeds"].shape, np.int32))
            clip = self._programs["gradients"](state, *self._batches[number], seeds)
            self._programs["update"](state, clip, jax.device_put(np.float32(step)))
        state |= {weight: state[mean] for weight, mean in self.facts["averages"].items()}
        return float(self._programs["validation"](state, state["valid"]))

    def milliseconds(self, name: str) -> float:
        """The median time of a call of `gradients` or `update`."""
        state, times = self._start(np.random.default_rng(0)), []
        first = (*self._batches[0], state["seeds"])
        clip = self._programs["gradients"](state, *first)
        arguments = first if name == "gradients" else (clip, clip)
        for _ in range(_ROUNDS):
            started = time.perf_counter()
            for _ in range(_CALLS_IN_A_ROUND):
                last = self._programs[name](state, *arguments)
            last.block_until_ready()
            times.append(1000 * (time.perf_counter() - started) / _CALLS_IN_A_ROUND)
        return statistics.median(times)

    def _start(self, random: np.random.Generator) -> State:
        matrices = {
            name: spread * random.standard_normal(shape, np.float32)
            if spread
            else np.zeros(shape, "f")
            for name, (shape, spread) in self.facts["matrices"].items()
        }
        return jax.device_put(self._arrays | matrices, may_alias=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seeds", nargs="*", type=int, default=[], help="train once with each")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)  # Keras counts in int64.
    with ThreadPoolExecutor() as threads:
        runs = list(threads.map(Run, options.folders))
    print(f"| {jax.devices()[0].device_kind} | Gradients | Update | Tokens/s | Validation loss |")
    print("|---" * 5 + "|")
    for folder, run in zip(options.folders, runs, strict=True):
        gradients, update = run.milliseconds("gradients"), run.milliseconds("update")
        speed = 1000 * run.facts["tokens"] / (gradients + update)
        losses = ", ".join(f"{run.validation_loss(seed):.3f}" for seed in options.seeds)
        row = f"| {folder.name} | {gradients:.1f} ms | {update:.1f} ms | {speed:,.0f} | {losses} |"
        print(row, flush=True)


if __name__ == "__main__":
    main()
