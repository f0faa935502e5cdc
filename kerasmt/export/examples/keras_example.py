"""Translate standard input with the Keras model in this folder.

    pip install sentencepiece  # and kerasmt, which defines the model's class
    python example.py [--tag TAG] < source.txt

The file is the bare model, for inspection and further training. This greedy search shows its
inputs and outputs; for fast translation, export to CTranslate2 or a SavedModel.
"""

import argparse
import json
import sys
import unicodedata
from pathlib import Path

import keras
import numpy as np
import sentencepiece

from kerasmt import Transformer

FOLDER = Path(__file__).parent
PAD, BEGIN, END = 0, 2, 3


def greedy_search(model: Transformer, source: list[int], limit: int) -> list[int]:
    target = [BEGIN]
    while len(target) <= limit and target[-1] != END:
        logits = model({"source": np.array([[*source, END]]), "target": np.array([target])})
        scores = np.array(logits[0, -1])  # [sentence, position, token]
        scores[[PAD, BEGIN] if target[1:] else [PAD, BEGIN, END]] = -np.inf
        target.append(int(scores.argmax()))
    return target


def main() -> None:
    export = json.loads((FOLDER / "export.json").read_bytes())
    tokenizer = export["tokenizer"]
    prefixes = tokenizer["tag_prefixes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tag", choices=prefixes, required=tokenizer["default_prefix"] is None)
    prefix = prefixes.get(parser.parse_args().tag, tokenizer["default_prefix"])

    source = sentencepiece.SentencePieceProcessor(str(FOLDER / tokenizer["source"]))
    target = sentencepiece.SentencePieceProcessor(str(FOLDER / tokenizer["target"]))
    model = keras.saving.load_model(FOLDER / "model.keras")

    for raw in sys.stdin.buffer:
        line = raw.decode("utf-8-sig").strip()
        if line:
            ids = prefix + source.encode(
                unicodedata.normalize("NFC", line) if tokenizer["nfc"] else line
            )
            limit = int(export["decoding"]["max_length_ratio"] * len(ids)) + export["length_margin"]
            line = target.decode(greedy_search(model, ids, limit))
        sys.stdout.buffer.write(" ".join(line.splitlines()).strip().encode() + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
