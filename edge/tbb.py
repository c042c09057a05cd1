"""Keeping OpenVINO on its own TBB.

A distribution's OpenCV brings an older library of the same name. Whichever loads first serves
both, and OpenVINO crashes on the older one.
"""

import ctypes
import sys
from importlib.util import find_spec
from pathlib import Path

LIBRARY = "libtbb.so.12"


def load_openvinos_tbb() -> bool:
    """Load it if there is one. False if an older TBB has taken its place already."""
    spec = find_spec("openvino") if sys.platform == "linux" else None
    path = Path(spec.origin).parent / "libs" / LIBRARY if spec and spec.origin else None
    if path is None or not path.exists():
        return True
    own, in_use = (ctypes.CDLL(each) for each in (str(path), LIBRARY))
    return bool(in_use.TBB_runtime_interface_version() >= own.TBB_runtime_interface_version())
