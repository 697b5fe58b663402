"""What the daemon makes of a case, and the file that lists the cases which do not pass."""

import re
from pathlib import Path
from typing import NamedTuple

from tritonclient.utils import InferenceServerException

from conformance.cases import mismatch
from support.both_backends import BACKENDS, LoadError

REFUSALS = Path(__file__).with_name("refusals.txt")
REFUSAL_CODES = ("StatusCode.UNIMPLEMENTED", "StatusCode.INVALID_ARGUMENT")


class Outcome(NamedTuple):
    kind: str  # "passed", "refused", "wrong" or "broken"; in the file also "contradicts"
    detail: str = ""


PASSED = Outcome("passed")


def refusal(case, message):
    """A refusal counts as one only if it names an op of the model."""
    names_op = not case.op_types.isdisjoint(re.findall(r"\w+", message))
    return Outcome("refused" if names_op else "broken", message)


def run_backend(daemon, backend, case):
    for feeds, expected in case.data_sets:
        try:
            outputs = daemon.infer(backend, feeds)
        except InferenceServerException as error:
            if error.status() in REFUSAL_CODES:
                return refusal(case, error.message().replace(f"model '{backend}': ", ""))
            return Outcome("broken", f"{error.status()}: {error.message()}")
        if difference := mismatch(case, list(outputs.values()), expected):
            return Outcome("wrong", difference)
    return PASSED


def run_case(both, case):
    """The outcome on both back ends, which must agree in kind."""
    try:
        both.load(case.model())
    except LoadError as error:
        return refusal(case, str(error).rpartition(f"{both.model_path.name}: ")[2])
    outcomes = {backend: run_backend(both.daemon, backend, case) for backend in BACKENDS}
    if len({outcome.kind for outcome in outcomes.values()}) == 1:
        return outcomes["native"]
    lines = [f"{backend} {kind} {detail}".strip() for backend, (kind, detail) in outcomes.items()]
    return Outcome("broken", "; ".join(lines))


def is_as_listed(outcome, listed):
    return outcome.kind == "wrong" if listed.kind == "contradicts" else outcome == listed


def read_refusals():
    lines = [line for line in REFUSALS.read_text().splitlines() if line and line[0] != "#"]
    rows = [line.split(maxsplit=2) for line in lines]
    return {name: Outcome(kind, detail) for name, kind, detail in rows}


def write_refusals(listed):
    header = [line for line in REFUSALS.read_text().splitlines() if line.startswith("#")]
    rows = [f"{name} {kind} {detail}" for name, (kind, detail) in sorted(listed.items())]
    REFUSALS.write_text("\n".join([*header, "", *rows]) + "\n")
