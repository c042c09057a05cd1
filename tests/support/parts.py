"""Where the real parts are. A test that lacks one skips, with the reason."""

import shutil
import socket
import sys
import time
from pathlib import Path

import pytest

from tests.fetch_parts import PARTS

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared" / "data"
SKYSPOT = [sys.executable, "-m", "edge"]


def part(name):
    if not (PARTS / name / ".ready").exists():
        pytest.skip(
            f"needs .parts/{name}, which `make test` sets up (see .ci/run for system packages)"
        )
    return PARTS / name


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH")


def debian_program(name):
    """A program of the packages unpacked in .parts/debian, and the environment that it needs."""
    folder = part("debian")
    libraries = [*folder.glob("usr/lib/*-linux-gnu"), folder / "usr/libexec/sudo"]
    return folder / "usr/sbin" / name, {"LD_LIBRARY_PATH": ":".join(map(str, libraries))}


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def cpu_precision():
    """The default on this processor, by its flags: x86 needs VNNI for INT8."""
    flags = Path("/proc/cpuinfo").read_text()
    return "fp32" if "sse2" in flags and "vnni" not in flags else "int8"
