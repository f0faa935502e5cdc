"""Translate standard input with the SavedModel in this folder.

    pip install tensorflow sentencepiece
    python example.py [--tag TAG] < source.txt

It answers line by line. For speed, give the model many sentences at once, padded with 0. The
signature "search" also takes beam, length_penalty, max_length_ratio and no_repeat_ngram.
"""

import argparse
import json
import sys
import unicodedata
from pathlib import Path

import sentencepiece
import tensorflow as tf

FOLDER = Path(__file__).parent


def main() -> None:
    export = json.loads((FOLDER / "export.json").read_bytes())
    tokenizer = export["tokenizer"]
    prefixes = tokenizer["tag_prefixes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tag", choices=prefixes, required=tokenizer["default_prefix"] is None)
    prefix = prefixes.get(parser.parse_args().tag, tokenizer["default_prefix"])

    source = sentencepiece.SentencePieceProcessor(str(FOLDER / tokenizer["source"]))
    target = sentencepiece.SentencePieceProcessor(str(FOLDER / tokenizer["target"]))
    model = tf.saved_model.load(str(FOLDER))

    for raw in sys.stdin.buffer:
        line = raw.decode("utf-8-sig").strip()
        if line:
            ids = prefix + source.encode(
                unicodedata.normalize("NFC", line) if tokenizer["nfc"] else line
            )
            found = model.signatures["serving_default"](source=tf.constant([ids], tf.int32))
            line = target.decode(found["ids"][0, 0].numpy().tolist())  # [sentence, rank, token]
        sys.stdout.buffer.write(" ".join(line.splitlines()).strip().encode() + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
