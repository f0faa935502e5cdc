"""Time and memory to prepare a large corpus, and a tenth of it. Exits with 1 if a target is missed.

    python benchmarks/data_scale.py DATA_FOLDER [--pairs 5000000]

DATA_FOLDER holds tatoeba/deu.txt.gz. Each pair joins two of its pairs at random, so that nearly all
are distinct and survive cleaning. Each measurement has a process of its own, and counts from that
process's start. The corpus and its cache need about 1.5 GB of temporary disk space.
"""

import argparse
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from unittest import mock

import sentencepiece

from kerasmt.config.data import DataConfig
from kerasmt.data.parallel import prepare
from kerasmt.data.readers import read_pairs
from kerasmt.data.tokenization.tokenizer import usable_cores
from kerasmt.training.allocator import keep_freed_memory

BASELINE_PAIRS = 500_000


def write_corpus(data: Path, stem: Path, count: int) -> tuple[Path, Path]:
    pairs = list(read_pairs([data / "tatoeba" / "deu.txt.gz"]))
    paths, chance = (stem.with_suffix(".en"), stem.with_suffix(".de")), random.Random(0)
    with paths[0].open("w", encoding="utf-8") as en, paths[1].open("w", encoding="utf-8") as de:
        for _ in range(count):
            first, second = chance.choices(pairs, k=2)
            en.write(f"{first.source} {second.source}\n")
            de.write(f"{first.target} {second.target}\n")
    return paths


def start(files: tuple[Path, Path], launched: float) -> dict:
    """What `kerasmt train` does with its data, up to the first batch."""
    keep_freed_memory()
    write_store, figures = prepare.write_store, {}

    def timed(*arguments) -> None:
        began = time.perf_counter()
        write_store(*arguments)
        figures["encoding"] = time.perf_counter() - began

    with mock.patch.object(prepare, "write_store", timed):
        data = prepare.prepare(DataConfig(train=files))
    loader = data.train_loader(seed=0)
    figures["updates"] = len(loader)
    next(iter(loader))
    # ru_maxrss is in bytes on macOS, and in KiB elsewhere.
    unit = 1 if sys.platform == "darwin" else 1024
    return figures | {
        "seconds": time.time() - launched,
        "gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9,
        "kept": data.report.corpora[0].kept,
        "model": data.vocabulary.source.model,
    }


def sentencepiece_speed(files: tuple[Path, Path], model: bytes) -> float:
    """Pairs a second for SentencePiece alone: on all cores, from memory, keeping nothing."""
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    texts = [text for pair in islice(read_pairs(files), BASELINE_PAIRS) for text in pair[:2]]
    began = time.perf_counter()
    for at in range(0, len(texts), 20_000):
        processor.encode(texts[at : at + 20_000], num_threads=usable_cores())
    return len(texts) / 2 / (time.perf_counter() - began)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(data: Path, count: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KERASMT_CACHE"] = folder
        files = in_new_process(write_corpus, data, Path(folder, "corpus"), count)
        first = in_new_process(start, files, time.time())
        second = in_new_process(start, files, time.time())
        alone = in_new_process(sentencepiece_speed, files, first["model"])
    speed = first["kept"] / first["encoding"]
    print(
        f"{count:,} pairs ({first['kept']:,} kept, {first['updates']:,} updates an epoch)\n"
        f"  first start   {first['seconds']:6.1f} s, peak {first['gigabytes']:.2f} GB\n"
        f"  of which encoding {first['encoding']:.1f} s: {speed:,.0f} pairs/s, "
        f"{speed / alone:.0%} of SentencePiece's own {alone:,.0f}\n"
        f"  second start  {second['seconds']:6.1f} s, peak {second['gigabytes']:.2f} GB",
        flush=True,
    )
    return first | {"share": speed / alone, "second": second["seconds"]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds tatoeba/deu.txt.gz")
    parser.add_argument("--pairs", type=int, default=5_000_000)
    arguments = parser.parse_args()

    print(f"{usable_cores()} cores")
    small, large = (measure(arguments.data, arguments.pairs // part) for part in (10, 1))
    growth = large["seconds"] / small["seconds"]
    targets = {
        "peak memory under 2 GB": large["gigabytes"] < 2,
        "encoding at half of SentencePiece's speed or more": large["share"] >= 0.5,
        "second start under 10 s": large["second"] < 10,
        f"ten times the data in at most 11 times the time ({growth:.1f})": growth <= 11,
    }
    for target, met in targets.items():
        print("met:   " if met else "MISSED:", target)
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
