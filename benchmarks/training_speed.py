"""Real target tokens a second and peak memory of preset tiny, against a plain training step.

    python benchmarks/training_speed.py MULTI30K/tok

The default path is the `kerasmt train` command itself. The plain step is what one would write
first, for the same model, optimizer and tokenizer: a `tf.function` over batches that are sorted by
length and padded, with Keras's label-smoothed loss and the default allocator. Each measurement has
a process of its own, and the two take turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_RATIO, TARGET_GIGABYTES = 1.5, 3.0
BATCH_TOKENS, WARM_STEPS = 2048, 10


def corpus(data: Path, part: str) -> list[str]:
    return [str(data / f"{part}.lc.norm.tok.{language}") for language in ("en", "de")]


def padded_batches(sources: list[list[int]], targets: list[list[int]]) -> list[tuple]:
    import keras
    import numpy as np

    from kerasmt.data.tokenization.tokens import BEGIN, END

    def pad(rows: list[list[int]]) -> np.ndarray:
        return keras.utils.pad_sequences(rows, padding="post")

    groups: list[list[tuple]] = [[]]
    for pair in sorted(zip(sources, targets, strict=True), key=lambda p: (len(p[1]), len(p[0]))):
        if (len(groups[-1]) + 1) * (len(pair[1]) + 1) > BATCH_TOKENS:
            groups.append([])
        groups[-1].append(pair)
    return [
        (
            pad([[*source, END] for source, _ in groups[index]]),
            pad([[BEGIN, *target] for _, target in groups[index]]),
            pad([[*target, END] for _, target in groups[index]]),
        )
        for index in np.random.default_rng(0).permutation(len(groups))
    ]


def plain_speed(data: Path, run: Path, steps: int) -> float:
    import keras
    import tensorflow as tf

    import kerasmt
    from kerasmt.training.optimizers.build import build_optimizer

    config, vocabulary = (
        kerasmt.TrainConfig(preset="tiny"),
        kerasmt.Vocabulary.load(run / "tokenizer"),
    )
    texts = (Path(file).read_text("utf-8").splitlines() for file in corpus(data, "train"))
    batches = padded_batches(*map(vocabulary.source.encode, texts))
    size = len(vocabulary.target)
    model = kerasmt.Transformer(size, size, config.model)
    optimizer = build_optimizer(config.optimizer, 0.003, model.trainable_weights)
    criterion = keras.losses.CategoricalCrossentropy(
        from_logits=True, label_smoothing=0.1, reduction="mean_with_sample_weight"
    )

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)] * 3)
    def step(source, target, labels):
        with tf.GradientTape() as tape:
            logits = model({"source": source, "target": target}, training=True)
            loss = criterion(tf.one_hot(labels, size), logits, tf.cast(labels > 0, tf.float32))
        gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, model.trainable_weights), 1.0)
        optimizer.apply(gradients, model.trainable_weights)
        return loss

    for batch in batches[:WARM_STEPS]:
        float(step(*batch))
    timed, began = batches[WARM_STEPS:steps], time.perf_counter()
    for batch in timed:
        float(step(*batch))
    return sum(int((batch[2] > 0).sum()) for batch in timed) / (time.perf_counter() - began)


def measured(arguments: list[str], folder: str) -> tuple[str, float]:
    """A process's output, and its peak memory in GB."""
    environment = {name: one for name, one in os.environ.items() if not name.startswith("MALLOC_")}
    environment["TF_CPP_MIN_LOG_LEVEL"] = "3"
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    return output, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def one_round(data: Path, steps: int) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as folder:
        options = f"--name run --preset tiny --max-steps {steps} --log-every {WARM_STEPS}".split()
        files = ["--train", *corpus(data, "train"), "--hold-out", "20"]
        _, memory = measured(["-m", "kerasmt.train", *options, *files], folder)
        lines = Path(folder, "logs/run/metrics.jsonl").read_text().splitlines()
        reports = [one for one in map(json.loads, lines) if one["split"] == "train"][1:]
        speed = statistics.harmonic_mean([one["tokens_per_second"] for one in reports])
        results = {"default path": (speed, memory)}
        own = [__file__, str(data), "--steps", str(steps), "--plain", "checkpoints/run"]
        output, memory = measured(own, folder)
    return results | {"plain step": (float(output), memory)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of Multi30k's tokenized files")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--plain", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.plain:
        print(plain_speed(options.data, options.plain, options.steps))
        return
    rounds = [one_round(options.data.resolve(), options.steps) for _ in range(options.rounds)]
    medians, peaks = {}, {}
    for name in rounds[0]:
        speeds, memories = zip(*(one[name] for one in rounds), strict=True)
        medians[name], peaks[name] = statistics.median(speeds), max(memories)
        spread = f"{min(speeds):,.0f} to {max(speeds):,.0f}"
        print(f"{name}: {medians[name]:,.0f} tokens/s ({spread}), peak {peaks[name]:.2f} GB")
    ratio = medians["default path"] / medians["plain step"]
    print(f"ratio {ratio:.2f}; the target is {TARGET_RATIO} times, within {TARGET_GIGABYTES} GB.")
    sys.exit(ratio < TARGET_RATIO or peaks["default path"] > TARGET_GIGABYTES)


if __name__ == "__main__":
    main()
