"""The benchmark behind `make bench`. docs/performance.md gives the method."""

import os

# Before any peer is imported or started: onnxruntime reports usage unless told not to, and
# MLServer carries OpenTelemetry.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OTEL_SDK_DISABLED="true")
