"""How closely the exports of a model follow it.

    python benchmarks/export_fidelity.py MODEL --test SOURCE REFERENCE [--tokenize none]

A model that came from Hugging Face is also exported for `transformers`, whose own tokenizer and
`generate` then search greedily. It exits with status 1 if that or float32 agrees on under 99% of
greedy translations, or if int8 is more than 0.5 BLEU away.
"""

import argparse
import statistics
import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

from kerasmt.api.translator import Translator
from kerasmt.cli.process import quieten_tensorflow
from kerasmt.data.readers import read_pairs
from kerasmt.export.writing import export_model
from kerasmt.metrics.text_metrics import score_texts
from kerasmt.training.allocator import keep_freed_memory, limit_arenas

LEAST_AGREEMENT, MOST_BLEU_DIFFERENCE = 0.99, 0.5
ORIGINAL = "tensorflow"


def greedy_in_transformers(folder: Path, sources: list[str], original: Translator) -> list[str]:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    prompt, language, forced = original.vocabulary.directions.prefixes(original.languages)
    start = prompt + ("" if forced else "".join(f"{piece} " for piece in language))
    lines = []
    for source in sources:
        inputs = tokenizer(start + source, return_tensors="pt")
        limit = original.config.length_limit(inputs.input_ids.shape[1] - 1)
        [ids] = model.generate(**inputs, num_beams=1, max_length=limit + 1)
        lines.append(tokenizer.decode(ids, skip_special_tokens=True).strip())
    return lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run's folder, or a published model")
    parser.add_argument("--languages", nargs=2, default=())
    parser.add_argument("--lines", type=int, help="use only the first lines")
    parser.add_argument("--test", nargs="+", required=True, metavar="FILE")
    parser.add_argument("--tokenize", help="sacreBLEU's tokenizer")
    parser.add_argument("--beam", type=int, default=5)
    arguments = parser.parse_args()
    keep_freed_memory()
    limit_arenas()
    quieten_tensorflow()
    sources, references, _ = zip(*islice(read_pairs(arguments.test), arguments.lines), strict=True)

    original = Translator.load(arguments.model, languages=arguments.languages, raw=True)
    export = partial(export_model, arguments.model, languages=arguments.languages)
    translators, sizes, greedy_only = {ORIGINAL: original}, {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for kind in ("float32", "int8"):
            folder = Path(scratch, kind)
            export(folder, "ctranslate2", quantization=kind)
            translators[kind] = Translator.load(folder, raw=True)
            sizes[kind] = (folder / "model.bin").stat().st_size / 1e6
        if original.vocabulary.origin:
            folder = export(Path(scratch, "transformers"), "transformers")
            greedy_only["transformers"] = greedy_in_transformers(folder, sources, original)

    print(
        f"{len(sources):,} sentences; " + ", ".join(f"{k} {mb:.1f} MB" for k, mb in sizes.items())
    )
    print(f"{'runtime':<12}{'beam':>5}{'BLEU':>8}{'same as TensorFlow':>20}")
    agreement, bleu = {}, {}
    for beam in sorted({1, arguments.beam}):
        outputs = {name: one.translate(sources, beam=beam) for name, one in translators.items()}
        for name, lines in (outputs | (greedy_only if beam == 1 else {})).items():
            same = statistics.fmean(map(str.__eq__, lines, outputs[ORIGINAL]))
            score = score_texts(lines, references, ["bleu"], arguments.tokenize)["bleu"]
            agreement[name, beam], bleu[name, beam] = same, score
            print(f"{name:<12}{beam:>5}{score:>8.2f}{same:>20.1%}")

    same = min(agreement[name, 1] for name in ("float32", *greedy_only))
    difference = bleu["int8", arguments.beam] - bleu[ORIGINAL, arguments.beam]
    print(f"float32 greedy agreement: {same:.1%} (at least {LEAST_AGREEMENT:.0%})")
    print(f"int8 BLEU difference: {difference:+.2f} (within {MOST_BLEU_DIFFERENCE})")
    return int(same < LEAST_AGREEMENT or abs(difference) > MOST_BLEU_DIFFERENCE)


if __name__ == "__main__":
    sys.exit(main())
