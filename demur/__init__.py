"""COC mathematics, calibration, operating points, items and bundles. No torch, no server."""

import os

# onnxruntime reads this once, as it is imported, and sends telemetry without it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
