"""How closely the CTranslate2 exports of a model follow it.

    python benchmarks/export_fidelity.py MODEL --test SOURCE REFERENCE [--tokenize none]

It exits with status 1 if float32 agrees on under 99% of greedy translations, or if int8 is more
than 0.5 BLEU away.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from kerasmt.api.translator import Translator
from kerasmt.cli.process import keep_freed_memory, quieten_tensorflow
from kerasmt.data.readers import read_pairs
from kerasmt.export.writing import export_model
from kerasmt.metrics.text_metrics import score_texts

LEAST_AGREEMENT, MOST_BLEU_DIFFERENCE = 0.99, 0.5
ORIGINAL = "tensorflow"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run's folder")
    parser.add_argument("--test", nargs="+", required=True, metavar="FILE")
    parser.add_argument("--tokenize", help="sacreBLEU's tokenizer")
    parser.add_argument("--beam", type=int, default=5)
    arguments = parser.parse_args()
    keep_freed_memory()
    quieten_tensorflow()
    sources, references, _ = zip(*read_pairs(arguments.test), strict=True)

    translators, sizes = {ORIGINAL: Translator.load(arguments.model)}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for kind in ("float32", "int8"):
            folder = Path(scratch, kind)
            export_model(arguments.model, folder, "ctranslate2", quantization=kind)
            translators[kind] = Translator.load(folder)
            sizes[kind] = (folder / "model.bin").stat().st_size / 1e6

    print(
        f"{len(sources):,} sentences; " + ", ".join(f"{k} {mb:.1f} MB" for k, mb in sizes.items())
    )
    print(f"{'runtime':<12}{'beam':>5}{'BLEU':>8}{'same as TensorFlow':>20}")
    agreement, bleu = {}, {}
    for beam in sorted({1, arguments.beam}):
        outputs = {name: one.translate(sources, beam=beam) for name, one in translators.items()}
        for name, lines in outputs.items():
            same = statistics.fmean(map(str.__eq__, lines, outputs[ORIGINAL]))
            score = score_texts(lines, references, ["bleu"], arguments.tokenize)["bleu"]
            agreement[name, beam], bleu[name, beam] = same, score
            print(f"{name:<12}{beam:>5}{score:>8.2f}{same:>20.1%}")

    same = agreement["float32", 1]
    difference = bleu["int8", arguments.beam] - bleu[ORIGINAL, arguments.beam]
    print(f"float32 greedy agreement: {same:.1%} (at least {LEAST_AGREEMENT:.0%})")
    print(f"int8 BLEU difference: {difference:+.2f} (within {MOST_BLEU_DIFFERENCE})")
    return int(same < LEAST_AGREEMENT or abs(difference) > MOST_BLEU_DIFFERENCE)


if __name__ == "__main__":
    sys.exit(main())
