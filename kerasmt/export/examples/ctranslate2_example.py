"""Translate standard input with the CTranslate2 model in this folder.

    pip install ctranslate2 sentencepiece
    python example.py [--tag TAG] < source.txt

It answers line by line. For speed, give `translate_batch` many sentences and a `max_batch_size`,
and give the translator as many `inter_threads` as there are cores.
"""

import argparse
import json
import sys
import unicodedata
from pathlib import Path

import ctranslate2
import sentencepiece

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
    model, decoding = ctranslate2.Translator(str(FOLDER), intra_threads=1), export["decoding"]

    for raw in sys.stdin.buffer:
        line = raw.decode("utf-8-sig").strip()
        if line:
            ids = prefix + source.encode(
                unicodedata.normalize("NFC", line) if tokenizer["nfc"] else line
            )
            [result] = model.translate_batch(
                [source.id_to_piece(ids)],  # The model adds the end token itself.
                beam_size=decoding["beam"],
                length_penalty=decoding["length_penalty"],
                no_repeat_ngram_size=decoding["no_repeat_ngram"],
                suppress_sequences=[["<pad>"], ["<s>"]],
                max_input_length=0,
                max_decoding_length=int(decoding["max_length_ratio"] * len(ids))
                + export["length_margin"],
            )
            line = target.decode(target.piece_to_id(result.hypotheses[0]))
        sys.stdout.buffer.write(" ".join(line.splitlines()).strip().encode() + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
