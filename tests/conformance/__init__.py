"""ONNX's own backend test suites, run through the daemon."""
