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
class Spread:
    """The median of the rounds' figures, and their quartiles."""

    low: float
    median: float
    high: float
    digits: int

    def __str__(self):
        form = f",.{self.digits}f"
        return f"{self.median:{form}} ({self.low:{form}}-{self.high:{form}})"


def spread(values, scale=1, digits=2):
    return Spread(*statistics.quantiles([v * scale for v in values], method="inclusive"), digits)


def ratio(numerators, denominators, digits=2):
    return spread([a / b for a, b in zip(numerators, denominators, strict=True)], digits=digits)


def print_table(title, header, rows):
    """As Markdown, ready for the docs."""
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n### {title}\n", *("| " + " | ".join(map(str, r)) + " |" for r in lines), sep="\n")


def yes_or_no(met):
    return "yes" if met else "**no**"


def print_verdicts(title, rows):
    """Each row is a name and a figure, then a target and whether it is met if it has one."""
    cells = [[*row[:3], yes_or_no(row[3])] if row[2:] else [*row, "", ""] for row in rows]
    print_table(title, ["Measure", "Measured", "Target", "Met"], cells)
