"""COC mathematics, calibration, operating points, items and bundles. No torch, no server."""

import os
from typing import TYPE_CHECKING

from demur.lazy import lazy_names

# onnxruntime reads this once, as it is imported, and sends telemetry without it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from demur.bundle import Bundle as Bundle
    from demur.calibration import fit_temperature as fit_temperature
    from demur.certification import Certificate as Certificate
    from demur.certification import certify as certify
    from demur.coc import Curve as Curve
    from demur.coc import aucoc as aucoc
    from demur.errors import DemurError as DemurError
    from demur.metrics import Metrics as Metrics
    from demur.metrics import measure as measure
    from demur.operating_point import Goal as Goal
    from demur.scores import log_odds as log_odds
    from demur.store import Store as Store

# Each name loads its module on first use, so that `demur --help` waits for no numpy or scipy.
_HOMES = {
    "Bundle": "bundle",
    "Certificate": "certification",
    "Curve": "coc",
    "DemurError": "errors",
    "Goal": "operating_point",
    "Metrics": "metrics",
    "Store": "store",
    "aucoc": "coc",
    "certify": "certification",
    "fit_temperature": "calibration",
    "log_odds": "scores",
    "measure": "metrics",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
