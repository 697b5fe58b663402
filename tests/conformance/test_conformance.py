from collections import Counter

import onnx
import onnxruntime
import pytest

from conformance.baseline import onnxruntime_passes
from conformance.cases import all_cases, runnable_cases
from conformance.outcomes import PASSED, is_as_listed, read_refusals, run_case

CASES = runnable_cases()
LISTED = read_refusals()


@pytest.fixture(scope="module")
def outcome_of(both):
    """Runs each case once, whichever test asks first."""
    known = {}

    def lookup(case):
        if case.name not in known:
            known[case.name] = run_case(both, case)
        return known[case.name]

    return lookup


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, outcome_of):
    outcome, listed = outcome_of(case), LISTED.get(case.name, PASSED)
    if not is_as_listed(outcome, listed):
        expected = "" if listed == PASSED else f"\nbut refusals.txt has: {' '.join(listed)}"
        pytest.fail(f"{outcome.kind}: {outcome.detail}{expected}", pytrace=False)


def test_each_listed_name_exists():
    assert not LISTED.keys() - {case.name for case in CASES}


def test_share_passed(outcome_of, capsys):
    ours = sum(outcome_of(case) == PASSED for case in CASES)
    theirs = sum(map(onnxruntime_passes, CASES))
    with capsys.disabled():
        print(
            f"\nOf {len(CASES)} cases in onnx {onnx.__version__}, opgate passes {ours} "
            f"({ours / len(CASES):.1%}) and onnxruntime {onnxruntime.__version__} passes {theirs} "
            "(with each case also tried under older opset stamps)."
        )
        for reason, count in Counter(c.left_out for c in all_cases() if c.left_out).items():
            print(f"Left out: {count} with {reason}.")
    assert ours >= 0.95 * len(CASES)
    assert ours > theirs
