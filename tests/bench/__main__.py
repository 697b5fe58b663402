"""Runs the benchmark's parts and prints their tables. A ratio above 1 means opgate is ahead."""

import argparse
import re
from importlib.metadata import version
from pathlib import Path

from bench import model_time
from bench.workloads import RECIPES

PARTS = {"model-time": model_time.run}


def main():
    parser = argparse.ArgumentParser(prog="make bench BENCH='...'", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--models", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    print(f"{processor}; onnxruntime {version('onnxruntime')}; OpenVINO {version('openvino')}")
    for part in options.parts:
        PARTS[part](options)


main()
