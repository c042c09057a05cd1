"""Skyspot's runtime: all that runs in flight or beside it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from edge.native import load_openvinos_libraries

if TYPE_CHECKING:
    from edge.detections import Detections
    from edge.detector import Detector

__all__ = ["Detections", "Detector"]

load_openvinos_libraries()  # before any module imports OpenCV


def __getattr__(name: str) -> Any:
    # Loaded on use, so that `skyspot --help` and `skyspot ground` do not wait for OpenCV.
    if name not in __all__:
        raise AttributeError(f"module 'edge' has no attribute '{name}'")
    return getattr(import_module(f"edge.{name.lower()}"), name)
