"""Sample pairs, ways to save them, and ways to read results back."""

import csv
import io
import json
from xml.sax.saxutils import escape

from hypothesis import HealthCheck, settings

from kerasmt.config.data import ReadingConfig
from kerasmt.data.readers import read_pairs
from kerasmt.data.tokenization.tokens import BEGIN, END

PAIRS = [
    ('"Stop," he said.', "„Halt“, sagte er."),
    ("Hello, world.", "Hallo, Welt."),
    ("I have 3 cats; you have none.", "Ich habe 3 Katzen; du hast keine."),
    ("The door is green.", "Die Tür ist grün."),
]

seeded = settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def read(*files, **options):
    return [pair[:2] for pair in read_pairs(files, ReadingConfig(**options))]


def tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def csv_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def tmx(units, prologue="", header='srclang="en"', attribute="xml:lang"):
    """A memory of units that map languages to their segments' XML."""
    body = "".join(
        "<tu>"
        + "".join(f'<tuv {attribute}="{code}"><seg>{seg}</seg></tuv>' for code, seg in unit.items())
        + "</tu>\n"
        for unit in units
    )
    return f'{prologue}<tmx version="1.4"><header {header}/><body>\n{body}</body></tmx>\n'


def units(pairs, source="en", target="de"):
    return [{source: escape(first), target: escape(second)} for first, second in pairs]


def unpack(batches):
    """The (source ids, target ids) in batches, checking each pair's layout on the way."""
    pairs = []
    for inputs, labels, weights in batches:
        assert (weights == (inputs["target_segments"] > 0)).all()
        assert not inputs["source"][inputs["source_segments"] == 0].any()
        assert not (inputs["target"] | labels)[weights == 0].any()
        for row in range(len(labels)):
            assert inputs["source_segments"][row].max() == inputs["target_segments"][row].max()
            for segment in range(1, inputs["target_segments"][row].max() + 1):
                *source, end = inputs["source"][row][inputs["source_segments"][row] == segment]
                slots = inputs["target_segments"][row] == segment
                begin, *target = inputs["target"][row][slots].tolist()
                assert (end, begin, labels[row][slots].tolist()) == (END, BEGIN, [*target, END])
                pairs.append((tuple(map(int, source)), tuple(target)))
    return pairs


def as_bytes(batches):
    return [
        (labels.shape, inputs["source"].tobytes(), labels.tobytes())
        for inputs, labels, _ in batches
    ]
