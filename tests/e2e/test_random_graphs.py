"""Seeded random graphs under random op lists, against onnxruntime.

OPGATE_RANDOM_GRAPHS sets how many; a failure names the seed that repeats it.
"""

import os

import pytest

from support.random_graphs import RandomGraph


def is_allowed(entry, block):
    if block.get("ops_on") and entry["op"] != "Reorder":
        return entry["op"] in block["ops_on"]
    return entry["op"] not in block.get("ops_off", []) and entry["name"] not in block.get(
        "nodes_off", []
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("OPGATE_RANDOM_GRAPHS", "400"))))
def test_random_graph(both, seed):
    graph = RandomGraph(seed)
    block = graph.onednn_block()
    both.check(graph.model, graph.feeds, onednn=block)
    entries = both.traced_nodes(graph.feeds)
    assert [name for name in entries if not name.startswith("__")] == [n.name for n in graph.nodes]
    for entry in entries.values():
        assert entry.get("reason") != "fallback", entry
        if entry["backend"] != "none":
            listed = entry.get("reason") in ("ops_off", "not_in_ops_on", "nodes_off")
            assert listed != is_allowed(entry, block), entry
