"""Model time when the shape changes with every request. Planning counts as model time."""

import itertools
import random

import numpy as np

from bench.contenders import onnxruntime_peer, opgate
from bench.pairing import print_verdicts, ratio, spread, take_turns
from bench.workloads import Workload, minilm, ocr

LONGEST = 256
UNTIMED_REQUESTS = 1000
LENGTHS_A_ROUND = 16
# The detector takes multiples of 32. PaddleOCR shrinks a page's longer side to 960.
SIDES = [range(192, 641, 32), range(640, 961, 32)]
SIZES_A_ROUND = 3


def run_lengths(options):
    """MiniLM at random lengths from 1 to 256, against the same lengths warm.

    One daemon gets 1,000 such requests and is then timed on more. A second gets each timed request
    twice in a row, and only the repeat counts. In one daemon, repeats would warm both sides.
    """
    path, longest = minilm(LONGEST)
    generator = random.Random(0)

    def draw(count):
        lengths = generator.choices(range(1, LONGEST + 1), k=count)
        return [{name: ids[:, :length] for name, ids in longest.items()} for length in lengths]

    threads = max(options.threads)
    with opgate(path, threads) as varied, opgate(path, threads) as warm:
        for feeds in draw(4):
            load = Workload("minilm", path, feeds)
            varied.check(load)
            warm.check(load)
        for feeds in draw(UNTIMED_REQUESTS):
            varied.daemon.infer("model", feeds)
        rounds = [draw(LENGTHS_A_ROUND) for _ in range(options.rounds)]
        measures = {
            "varied": lambda turn: np.mean(varied.seconds(rounds[turn])),
            "warm": lambda turn: np.mean([warm.seconds([feeds] * 2)[1] for feeds in rounds[turn]]),
        }
        times = take_turns(measures, options.rounds)
    cost = ratio(times["varied"], times["warm"])
    rows = [
        ["A new length each time, mean ms", spread(times["varied"], scale=1e3)],
        ["The same lengths warm, mean ms", spread(times["warm"], scale=1e3)],
        ["Time against warm", cost, "at most 1.10", cost.median <= 1.1],
    ]
    print_verdicts(f"MiniLM at lengths up to {LONGEST}", rows)


def run_image_sizes(options):
    """OCR detection on small images and on whole pages, beside onnxruntime.

    Both get the same sizes, and neither sees one twice. Outputs are checked at other sizes.
    """
    for sides in SIDES:
        time_image_sizes(options, sides)


def time_image_sizes(options, sides):
    sizes = list(itertools.product(sides, sides))
    random.Random(0).shuffle(sizes)
    checked = [Workload("ocr", *ocr("ocr_detection", *sizes.pop())) for _ in range(2)]
    rounds = [
        [ocr("ocr_detection", *sizes.pop())[1] for _ in range(SIZES_A_ROUND)]
        for _ in range(min(options.rounds, len(sizes) // SIZES_A_ROUND))
    ]
    path, threads = checked[0].path, max(options.threads)
    with opgate(path, threads) as ours, onnxruntime_peer(path, threads) as theirs:
        for load in checked:
            ours.check(load)
            theirs.check(load)
        measures = {
            "opgate": lambda turn: np.mean(ours.seconds(rounds[turn])),
            "onnxruntime": lambda turn: np.mean(theirs.seconds(rounds[turn])),
        }
        times = take_turns(measures, len(rounds))
    lead = ratio(times["onnxruntime"], times["opgate"])
    rows = [[f"{name}, mean ms", spread(seconds, scale=1e3)] for name, seconds in times.items()]
    rows.append(["Speed against onnxruntime", lead, "at least 1", lead.median >= 1])
    print_verdicts(f"OCR detection at a new size each time, {sides[0]} to {sides[-1]} a side", rows)
