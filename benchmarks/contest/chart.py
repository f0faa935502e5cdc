"""BLEU against time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

_COLOURS = ("#0072b2", "#d55e00")  # Told apart with any kind of colour blindness.


class Point(NamedTuple):
    step: int
    seconds: float
    bleu: float


def first_to_reach(bleu: float, curve: Sequence[Point]) -> Point | None:
    return next((point for point in curve if point.bleu >= bleu), None)


def draw(curves: Mapping[str, Sequence[Point]], goal: float, file: Path) -> None:
    figure = Figure(figsize=(7, 3.6), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.axhline(goal, color="grey", linestyle=":")
    for (name, curve), colour in zip(curves.items(), _COLOURS, strict=True):
        minutes, scores = [one.seconds / 60 for one in curve], [one.bleu for one in curve]
        axes.plot(minutes, scores, marker="o", markersize=4, color=colour, label=name)
        shown = first_to_reach(goal, curve) or curve[-1]
        place = (shown.seconds / 60, shown.bleu)
        words = f"{shown.bleu:.1f} in {place[0]:.1f} min"
        offset = (0, 8) if shown.bleu >= goal else (0, -18)  # Clear of the goal's line.
        axes.annotate(words, place, offset, textcoords="offset points", ha="right", c=colour)
    axes.set(xlabel="Minutes from launch", ylabel="Validation BLEU, beam 5", xlim=0, ylim=(0, 45))
    axes.set_title(f"Multi30k English-German: time to {goal:g} BLEU")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(file)
