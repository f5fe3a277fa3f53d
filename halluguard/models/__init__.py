"""The neural models behind the detectors."""

import os

# ONNX Runtime sends usage events to its maker. It reads this switch once, as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
