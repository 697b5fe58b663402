"""Runs the benchmark's parts and prints their tables.

Each figure is the median of the rounds, with their quartiles. In a column headed "vs", a ratio
above 1 means opgate is ahead. Each part's docstring gives its method.
"""

import argparse
import re
import sys
from importlib.metadata import version
from pathlib import Path

from bench import model_time, new_shapes, precision, start_up, switch, throughput, tracing
from bench.workloads import RECIPES

# Each part, and its rounds unless --rounds is given.
PARTS = {
    "model-time": (model_time.run, 9),
    "throughput": (throughput.run, 3),
    "precision": (precision.run, 9),
    "lengths": (new_shapes.run_lengths, 7),
    "image-sizes": (new_shapes.run_image_sizes, 7),
    "overlap-add": (model_time.run_overlap_add, 3),
    "tiny": (throughput.run_tiny, 5),
    "tracing": (tracing.run, 9),
    "switch": (switch.run, 5),
    "start-up": (start_up.run, 5),
    "memory": (switch.run_memory, 2),
}


def parse_options():
    parser = argparse.ArgumentParser(prog="make bench BENCH='...'", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--models", nargs="+", choices=RECIPES, default=list(RECIPES), help="for the first 3 parts")
    add("--threads", nargs="+", type=int, default=[1, 2], help="only model-time uses all of them")
    add("--rounds", type=int, help="at least 2; by default each part has its own number")
    add("--chart", type=Path, metavar="FILE", help="draw model-time's ratios as SVG")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 2:
        parser.error("--rounds must be at least 2, to give a spread")
    if options.chart and "model-time" not in options.parts:
        parser.error("--chart needs the model-time part")
    return options


def main():
    options = parse_options()
    sys.stdout.reconfigure(line_buffering=True)
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    print(f"{processor}; onnxruntime {version('onnxruntime')}; OpenVINO {version('openvino')}")
    for run, rounds in map(PARTS.get, options.parts):
        run(argparse.Namespace(**{**vars(options), "rounds": options.rounds or rounds}))


main()
