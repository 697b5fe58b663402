"""A fresh onnxruntime's first result: MODEL THREADS FEEDS.npz OUTPUTS.npz.

Prints the monotonic clock after the imports and again at the result.
"""

import sys
import time

import numpy as np
import onnxruntime


def main(path, threads, feeds_file, outputs_file):
    feeds = dict(np.load(feeds_file))
    imported = time.monotonic()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    values = session.run(None, feeds)
    print(imported, time.monotonic())
    names = [output.name for output in session.get_outputs()]
    np.savez(outputs_file, **dict(zip(names, values, strict=True)))


main(*sys.argv[1:])
