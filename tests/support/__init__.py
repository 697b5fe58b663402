"""What the tests and the benchmarks share."""

import os

# onnxruntime reports usage unless this is set before it is loaded.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
