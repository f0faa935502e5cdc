"""What `evaluate` found, as a report on one model or as a table of systems."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from kerasmt.reporting.figures import title_of

_TOKEN_ROWS = {"loss": "{:.4f}", "perplexity": "{:.2f}", "accuracy": "{:.2%}"}
_TITLES = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++", "ter": "TER"}
_TITLES |= {"rouge": "ROUGE-L", "rouge1": "ROUGE-1", "rouge2": "ROUGE-2"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "[": "{[}", "*": "{*}"}
_LATEX |= {one: "\\" + one for one in "&%$#_{}"}


def show_scores(result: dict[str, Any], format: str) -> Iterator[str]:
    """The lines of `evaluate_model`'s result as text, markdown or latex."""
    if "task" in result:
        rows = _task_rows(result)
        return _task_report(result) if format == "text" else _TABLES[format]([["", ""], *rows], [])
    if "systems" in result or format != "text":
        return _TABLES[format](*_systems_table(result))
    return _report(result)


def _systems_table(result: dict[str, Any]) -> tuple[list[list[str]], list[str]]:
    """A row for each system and each mean over seeds, and the notes beneath them."""
    systems = result.get("systems") or [*filter(None, [result.get("baseline")]), result]
    signatures = systems[0]["signatures"]
    of_tokens = [name for name in _TOKEN_ROWS if any(name in system for system in systems)]
    rows = [["System", *(_TITLES[name] for name in signatures), *of_tokens]]
    for system in systems:
        scores = [_with_margin(system, name) + _p_value(system, name) for name in signatures]
        rows.append([system["model"], *scores, *(_figure(n, system.get(n)) for n in of_tokens)])
    for group in result.get("means", ()):
        means = [f"{group['mean'][n]:.2f} (SD {group['deviation'][n]:.2f})" for n in signatures]
        rows.append([f"Mean of {', '.join(group['models'])}", *means, *["-"] * len(of_tokens)])
    note = f"{result['sentences']:,} sentences, with 95% bootstrap intervals."
    note += " p is from a paired bootstrap against the first row." * (len(systems) > 1)
    notes = [note, *(f"{_TITLES[name]}: {one}" for name, one in signatures.items())]
    seen = [(one["model"], one.get("seen_in_training")) for one in systems]
    return rows, notes + [f"{name} trained on {n:,} of the sources." for name, n in seen if n]


def _p_value(system: dict[str, Any], name: str) -> str:
    return f" (p = {system['p_values'][name]:.3f})" if "p_values" in system else ""


def _figure(name: str, value: float | None) -> str:
    return "-" if value is None else _TOKEN_ROWS.get(name, "{:.4f}").format(value)


def _text(rows: list[list[str]], notes: list[str]) -> Iterator[str]:
    yield from (*_aligned(rows), "", *notes)


def _markdown(rows: list[list[str]], notes: list[str]) -> Iterator[str]:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))

    lines = [f"| {' | '.join(map(escaped, row))} |" for row in rows]
    yield from (lines[0], "|---|" + "---:|" * (len(rows[0]) - 1), *lines[1:], "")
    yield from (f"- {escaped(note)}" for note in notes)


def _latex(rows: list[list[str]], notes: list[str]) -> Iterator[str]:
    table = str.maketrans(_LATEX)
    cells = ((" ".join(cell.split()).translate(table) for cell in row) for row in rows)
    lines = [" & ".join(row) + r" \\" for row in cells]
    yield r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    yield from (r"\hline", lines[0], r"\hline", *lines[1:], r"\hline", r"\end{tabular}")
    yield from (f"% {' '.join(note.split())}" for note in notes)


_TABLES = {"text": _text, "markdown": _markdown, "latex": _latex}


def _task_rows(result: dict[str, Any]) -> list[list[str]]:
    figures = {name: one for name, one in result.items() if one is None or isinstance(one, float)}
    return [[title_of(name), _figure(name, value)] for name, value in figures.items()]


def _task_report(result: dict[str, Any]) -> Iterator[str]:
    """The report on any model but a translator."""
    from kerasmt.metrics.classification_metrics import confusion_table

    counts = (f"{name}: {value:,}" for name, value in result.items() if type(value) is int)
    yield f"Model: {_weights(result)}\n  {'; '.join(counts)}\n"
    yield from _aligned(_task_rows(result))
    if "confusion" in result:
        yield "\n" + confusion_table(result["confusion"], result["labels"])


def _report(result: dict[str, Any]) -> Iterator[str]:
    systems = {"model": result} | ({"baseline": result["baseline"]} if "baseline" in result else {})
    for role, system in systems.items():
        yield f"{role.capitalize()}: {_describe(system, result['sentences'])}"
    rows = [["", *systems, "difference"]] if len(systems) > 1 else []
    for name in _TOKEN_ROWS:
        if any(name in system for system in systems.values()):
            rows.append([name, *(_figure(name, system.get(name)) for system in systems.values())])
    for name, signature in result["signatures"].items():
        scores = [_with_margin(system, name) for system in systems.values()]
        rows.append(
            [_TITLES[name], *scores, _verdict(result, name) if len(systems) > 1 else signature]
        )
    for kind in result.get("kept", {}):
        rows.append([f"{kind} kept", *(_share(one["kept"].get(kind)) for one in systems.values())])
    yield ""
    yield from _aligned(rows)
    if len(systems) > 1:
        yield ""
        yield from _aligned([[_TITLES[name], one] for name, one in result["signatures"].items()])


def _describe(system: dict[str, Any], sentences: int) -> str:
    decoding, seen = system["decoding"], system["seen_in_training"]
    search = "sampled" if decoding["sample"] else f"beam {decoding['beam']}"
    overlap = f"{sentences:,} test sources; its training data is not known."
    if seen is not None:
        overlap = f"{sentences:,} test sources; {seen:,} ({seen / sentences:.1%}) seen in training."
    return f"{_weights(system)}, {search}\n  {overlap}"


def _weights(system: dict[str, Any]) -> str:
    steps = system["steps"]
    chosen = ("mean of steps " if len(steps) > 1 else "step ") + ", ".join(map(str, steps))
    return f"{system['model']} ({system['checkpoint']}, {chosen})"


def _share(counts: dict[str, int] | None) -> str:
    return f"{counts['kept'] / counts['total']:.1%} of {counts['total']:,}" if counts else "-"


def _with_margin(system: dict[str, Any], name: str) -> str:
    low, high = system["intervals"][name]
    return f"{system[name]:.2f} ± {(high - low) / 2:.2f}"


def _verdict(result: dict[str, Any], name: str) -> str:
    difference = result[name] - result["baseline"][name]
    verdict = "not significant"
    if result["significant"][name]:
        verdict = "significantly " + ("better" if (difference > 0) != (name == "ter") else "worse")
    return f"{difference:+.2f}, {verdict} (p = {result['p_values'][name]:.3f})"


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    columns = range(max(map(len, rows)))
    widths = [max(len(row[at]) for row in rows if at < len(row)) for at in columns]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
