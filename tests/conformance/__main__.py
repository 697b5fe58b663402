"""Prints the cases that differ from refusals.txt, grouped by cause.

PYTHONPATH=tests .deps/venv/bin/python -m conformance [--rewrite] [PART_OF_NAME...]
"""

import argparse
import contextlib
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from conformance.cases import runnable_cases
from conformance.outcomes import PASSED, is_as_listed, read_refusals, run_case, write_refusals
from support.both_backends import BothBackends

NAMES_SHOWN = 8


def run_cases(cases):
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(BothBackends(Path(folder))) as both,
    ):
        for case in cases:
            outcome = run_case(both, case)
            if both.daemon.process.poll() is not None or "UNAVAILABLE" in outcome.detail:
                both.daemon.process.wait()
                print(f"{case.name} ended the daemon:\n{both.daemon.log()[-2000:]}")
                both.daemon = None
            yield case, outcome


def cause(outcome):
    """The outcome without what is particular to one case."""
    if outcome == PASSED:
        return "passed, but listed in refusals.txt"
    detail = outcome.detail.partition(" Mismatched")[0]
    return f"{outcome.kind}: " + re.sub(r"'[^']*'|\[[^]]*]", "_", detail)[:200]


def main():
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    parser.add_argument("parts", nargs="*", default=[""], help="run only cases with such a name")
    parser.add_argument("--rewrite", action="store_true", help="update refusals.txt")
    arguments = parser.parse_args()
    every = {case.name: case for case in runnable_cases()}
    cases = [case for name, case in every.items() if any(p in name for p in arguments.parts)]
    listed, groups, passed = read_refusals(), defaultdict(list), 0
    for case, outcome in run_cases(cases):
        passed += outcome == PASSED
        if arguments.rewrite and outcome.kind in ("passed", "refused"):
            listed[case.name] = outcome
        if not is_as_listed(outcome, listed.get(case.name, PASSED)):
            groups[cause(outcome)].append(case.name)
    if arguments.rewrite:
        write_refusals({name: o for name, o in listed.items() if o != PASSED and name in every})
    for text, names in sorted(groups.items(), key=lambda group: -len(group[1])):
        more = " ..." if len(names) > NAMES_SHOWN else ""
        print(f"{len(names):4} {text}\n       {' '.join(names[:NAMES_SHOWN])}{more}")
    print(f"{passed} of {len(cases)} passed; {sum(map(len, groups.values()))} not as listed")
    return 1 if groups else 0


sys.exit(main())
