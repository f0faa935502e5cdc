"""What was found in the corpora, as plain data and in words."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from kerasmt.data.readers import Pair
from kerasmt.data.readers.reading import line_list

EXAMPLES = 5
# A length falls in bin `length.bit_length()`, so each bin is twice as wide as the last.
HISTOGRAM_BINS = 21
_MUCH = 0.1
_SHOWN_CHARACTERS = 70
_BAR = 20

# Each finding's name, and the option that goes with it.
_DROPS = {
    "empty": ("empty side", "--clean.no-empty keeps them"),
    "too_long": ("too long", "--max-length sets the limit"),
    "ratio": ("length ratio", "--clean.max-ratio sets the limit"),
    "copy": ("untranslated copy", "--clean.no-copies keeps them"),
    "duplicate": ("duplicate", "--clean.no-duplicates keeps them"),
    "excluded": ("source in an excluded corpus", "--exclude names it"),
    "overlap": ("source in the validation set", "--clean.no-overlap keeps them"),
    "held_out": ("held out for validation", "--hold-out sets how many"),
}
_CHECKS = {
    "misaligned": (
        "misaligned: the targets fit the lines beside their sources",
        "look near the first for a line that one side lacks",
    ),
    "placeholders": ("tags or placeholders differ between the sides", ""),
    "numbers": ("numbers differ between the sides", ""),
    "entities": ("escaped entities, such as &amp;", "the model will learn to write them"),
    "odd_characters": ("control characters or garbled text", "check --encoding"),
    "decomposed": ("mixed Unicode forms: not in NFC", "--nfc normalises them"),
}


@dataclass
class Finding:
    """How many pairs have something in common, and the first few of them."""

    count: int = 0
    examples: list[Pair] = field(default_factory=list)

    def add(self, count: int, pairs: list[Pair]) -> None:
        """Count further pairs, of which `pairs` are the first."""
        self.count += count
        shortened = [Pair(_cut(source), _cut(target), line) for source, target, line in pairs]
        self.examples = sorted(self.examples + shortened, key=lambda pair: pair.line)[:EXAMPLES]


@dataclass
class CorpusReport:
    """One corpus: its pairs by fate, what its reader noted, and the kept pairs' lengths."""

    name: str = ""
    languages: tuple[str, ...] = ()
    read: int = 0
    findings: dict[str, Finding] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    histograms: list[list[int]] = field(default_factory=list)

    @property
    def kept(self) -> int:
        """The pairs left to train on."""
        return self.read - sum(finding.count for _, _, finding in self._found(_DROPS))

    def finding(self, name: str) -> Finding:
        """The finding of this name, which starts at nothing."""
        return self.findings.setdefault(name, Finding())

    def to_json(self) -> str:
        """All but the name, since the same content may later lie elsewhere."""
        return json.dumps(asdict(self) | {"name": ""})

    @classmethod
    def from_json(cls, text: str, name: str) -> Self:
        """Read what `to_json` wrote."""
        stored: dict[str, Any] = json.loads(text)
        stored["findings"] = {
            key: Finding(one["count"], [Pair(*example) for example in one["examples"]])
            for key, one in stored["findings"].items()
        }
        stored |= {"name": name, "languages": tuple(stored["languages"])}
        return cls(**stored)

    def drops(self) -> str:
        """The drops by reason with their options, for a message that nothing is left."""
        return "; ".join(f"{f.count:,} {what} ({how})" for what, how, f in self._found(_DROPS))

    @property
    def characters(self) -> list[float]:
        """About how many the kept sources have, and how many the targets."""
        # A histogram's bin `at` holds the lengths just below 2**at.
        return [sum(n * 0.75 * 2**at for at, n in enumerate(side)) for side in self.histograms]

    def warnings(self) -> list[str]:
        """What must not be overlooked: skipped text, large drops, garbled or shifted text."""
        found = [f"{self.name}: {sentence}" for sentence in self.doubts]
        loud = {name: words for name, words in _DROPS.items() if name != "held_out"}
        for verb, table in (
            ("drops", loud),
            ("finds", {"odd_characters": _CHECKS["odd_characters"]}),
        ):
            found += [
                f"{self.name}: the rule '{what}' {verb} {finding.count:,} of {self.read:,} pairs "
                f"({finding.count / self.read:.0%}); {how}. `kerasmt corpus` shows examples."
                for what, how, finding in self._found(table)
                if finding.count > _MUCH * self.read
            ]
        found += [
            f"{self.name}: {finding.count:,} pairs seem misaligned, from about line "
            f"{finding.examples[0].line}: the targets fit the lines beside their sources. "
            "Look there for a line that one side lacks."
            for _, _, finding in self._found({"misaligned": _CHECKS["misaligned"]})
        ]
        return found

    def short(self) -> list[str]:
        """The counts, in a few lines."""
        lines = [self._headline(), *(f"  {note}" for note in self.notes)]
        for title, table in (("Left out", _DROPS), ("Worth a look", _CHECKS)):
            if counts := [f"{what} {found.count:,}" for what, _, found in self._found(table)]:
                lines.append(f"  {title}: {'; '.join(counts)}")
        return lines

    def full(self) -> list[str]:
        """The counts, with line numbers, examples and length histograms."""
        lines = [self._headline(), *(f"  {note}" for note in self.notes + self.doubts)]
        for title, table in (("Dropped", _DROPS), ("Worth a look", _CHECKS)):
            lines += ["", title if self._found(table) else f"{title}: nothing"]
            for what, how, finding in self._found(table):
                where = line_list([pair.line for pair in finding.examples], finding.count)
                lines.append(f"  {what}: {finding.count:,} ({where}){'; ' * bool(how)}{how}")
                # The repr shows what is invisible, and keeps escape codes from the terminal.
                lines += [f"    line {n}: {s!r} -> {t!r}" for s, t, n in finding.examples[:3]]
        return lines + self._histogram()

    def _headline(self) -> str:
        direction = " ({} to {})".format(*self.languages) if self.languages else ""
        return f"{self.name}{direction}: {self.read:,} pairs read, {self.kept:,} kept"

    def _found(self, table: dict[str, tuple[str, str]]) -> list[tuple[str, str, Finding]]:
        present = [name for name in table if name in self.findings and self.findings[name].count]
        return [(*table[name], self.findings[name]) for name in present]

    def _histogram(self) -> list[str]:
        used = [at for at, counts in enumerate(zip(*self.histograms, strict=True)) if any(counts)]
        if not used:
            return []
        most = max(map(max, self.histograms))
        lines = ["", "Lengths of the kept pairs", f"{'characters':>16}{'source':>12}{'target':>33}"]
        for at in range(used[0], used[-1] + 1):
            span = f"{1 << at >> 1}-{(1 << at) - 1}" if at > 1 else str(at)
            bars = (
                f"{side[at]:>12,} {'#' * -(-_BAR * side[at] // most):<{_BAR}}"
                for side in self.histograms
            )
            lines.append(f"{span:>16}{''.join(bars)}".rstrip())
        return lines


@dataclass
class Report:
    """The corpora's reports, and lines about the run's data as a whole."""

    corpora: list[CorpusReport]
    summary: list[str] = field(default_factory=list)

    def short(self) -> str:
        """What `kerasmt train` prints."""
        return "\n".join([line for one in self.corpora for line in one.short()] + self.summary)

    def full(self) -> str:
        """What `kerasmt corpus` prints."""
        parts = [corpus.full() for corpus in self.corpora] + [self.summary]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "..."
