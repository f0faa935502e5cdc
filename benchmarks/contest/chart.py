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
        if reached := first_to_reach(goal, curve):
            place, words = (reached.seconds / 60, reached.bleu), f"{reached.seconds / 60:.1f} min"
            axes.annotate(words, place, (0, 8), textcoords="offset points", ha="center", c=colour)
    axes.set(xlabel="Minutes from launch", ylabel="Validation BLEU, beam 5", xlim=0, ylim=(0, 45))
    axes.set_title(f"Multi30k English-German: time to {goal:g} BLEU")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(file)
