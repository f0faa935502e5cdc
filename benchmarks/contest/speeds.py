"""Training speeds from alternating rounds, and their table."""

import statistics
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from contest.contestant import Contestant


@dataclass(frozen=True)
class Speed:
    rounds: list[float]
    """Tokens a second in each."""
    first_step_seconds: float
    peak_gigabytes: float

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    def over(self, other: "Speed") -> list[float]:
        """The ratio in each round."""
        return [own / theirs for own, theirs in zip(self.rounds, other.rounds, strict=True)]


@dataclass(frozen=True)
class Rounds:
    """Each contestant warms up, and then makes `steps` steps in each of `count` rounds."""

    warm_steps: int
    steps: int
    count: int

    def run(self, contestants: Mapping[str, Contestant]) -> None:
        for number, step in enumerate(self._ends()):
            print(f"Round {number}" if number else "Warming up", file=sys.stderr)
            # Going back and forth cancels a steady drift.
            for contestant in list(contestants.values())[:: -1 if number % 2 else 1]:
                contestant.advance(step)

    def speed(self, contestant: Contestant, tokens_in_a_step: float) -> Speed:
        seconds = dict(contestant.reports)
        step_seconds = [(seconds[b] - seconds[a]) / self.steps for a, b in pairwise(self._ends())]
        first = contestant.reports[0]
        return Speed(
            [tokens_in_a_step / one for one in step_seconds],
            first.seconds - (first.step - 1) * statistics.median(step_seconds),
            contestant.peak_gigabytes,
        )

    def _ends(self) -> list[int]:
        return [self.warm_steps + number * self.steps for number in range(self.count + 1)]


def print_table(speeds: Mapping[str, Speed], baseline: str) -> None:
    print(f"| | Tokens/s | Range | Against {baseline} | Range | Peak memory | First step |")
    print("|---" * 7 + "|")
    for name, speed in speeds.items():
        ratios = speed.over(speeds[baseline])
        print(
            f"| {name} | {speed.median:,.0f} | {min(speed.rounds):,.0f} to {max(speed.rounds):,.0f}"
            f" | {statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f}"
            f" | {speed.peak_gigabytes:.1f} GB | {speed.first_step_seconds:.0f} s |"
        )
