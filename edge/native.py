"""Loading two native libraries early, since whichever copy loads first serves the whole process.

A distribution's OpenCV brings an older TBB, and GStreamer another unwinder for C++ exceptions.
OpenVINO crashes on either.
"""

import ctypes
import sys
from importlib.util import find_spec
from pathlib import Path

TBB = "libtbb.so.12"


def load_openvinos_libraries() -> bool:
    """False if an older TBB has taken the place of OpenVINO's already."""
    spec = find_spec("openvino") if sys.platform == "linux" else None
    path = Path(spec.origin).parent / "libs" / TBB if spec and spec.origin else None
    if path is None or not path.exists():
        return True
    ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
    own, in_use = (ctypes.CDLL(each) for each in (str(path), TBB))
    return bool(in_use.TBB_runtime_interface_version() >= own.TBB_runtime_interface_version())
