"""Paired timing: contenders take turns, so that a noisy machine slows them alike."""

import statistics
import time
from dataclasses import dataclass

SETTLE_SECONDS = 0.06  # long enough for the last contender's threads to stop spinning


def take_turns(measures, rounds):
    """Calls each `measure(round)` once a round, in rotating order. Gives each one's results."""
    results = {name: [] for name in measures}
    names = list(measures)
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            time.sleep(SETTLE_SECONDS)
            results[name].append(measures[name](turn))
    return results


@dataclass
class Ratio:
    """The median of the rounds' ratios, and their quartiles."""

    median: float
    low: float
    high: float

    def __str__(self):
        return f"{self.median:.2f} ({self.low:.2f}-{self.high:.2f})"


def ratio(numerators, denominators):
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    low, median, high = statistics.quantiles(ratios, method="inclusive")
    return Ratio(median, low, high)


def print_table(title, header, rows):
    """As Markdown, ready for the docs."""
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n### {title}\n", *("| " + " | ".join(map(str, r)) + " |" for r in lines), sep="\n")
