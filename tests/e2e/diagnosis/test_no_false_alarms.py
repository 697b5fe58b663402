"""opgate verify on seeded random graphs, at each precision."""

import os

import pytest

from support.diagnosis import verify
from support.precision import BF16_ENV, needs_bf16
from support.random_graphs import RandomGraph

GRAPH_COUNT = int(os.environ.get("OPGATE_RANDOM_GRAPHS", "15"))


def assert_sound(report):
    assert (report["ok"], report["diverging"]) == (True, []), report
    assert not [node for node in report["untested"] if "refused" in node["why"]], report


@pytest.mark.parametrize(
    "config",
    [
        {},
        pytest.param({"precision": "bf16"}, marks=needs_bf16),
        {"precision": "int8", "int8": {"scaling": "common"}},
    ],
    ids=["f32", "bf16", "int8"],
)
def test_random_graphs(serve, config):
    graphs = {f"seed{seed}": RandomGraph(seed) for seed in range(GRAPH_COUNT)}
    models = {name: graph.model for name, graph in graphs.items()}
    daemon = serve(models, {"threads": 1, **config}, BF16_ENV)
    reports = [verify(daemon, name, graph.feeds) for name, graph in graphs.items()]
    for report in reports:
        assert_sound(report)
    assert sum(report["passed"] for report in reports) > 2 * GRAPH_COUNT
