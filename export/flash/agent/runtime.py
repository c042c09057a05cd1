"""Installing a runtime. Each has a venv of its own, so an upgrade never touches what works."""

import os
import platform
import pwd
import shlex
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from edge.service.status import socket_path
from export.flash.agent.desktop import Desktop
from export.flash.agent.service import output_of
from export.flash.agent.wire import Message

CUDA_PROGRAMS = "/usr/local/cuda/bin"
SEARCH_PATH = f"{CUDA_PROGRAMS}:{os.environ.get('PATH', os.defpath)}"


def describe_machine() -> Message:
    """What decides which packages fit it. `markers` are those of PEP 508."""
    tools = {
        "nvcc (nvidia-jetpack)": shutil.which("nvcc", path=SEARCH_PATH),
        "g++": shutil.which("g++"),
        "Python.h (python3-dev)": Path(sysconfig.get_path("include"), "Python.h").exists(),
    }
    return {
        "user": pwd.getpwuid(os.getuid()).pw_name,
        "is_root": os.getuid() == 0,
        "glibc": platform.libc_ver()[1],
        "missing_tools": [name for name, found in tools.items() if not found],
        "markers": {
            "os_name": os.name,
            "sys_platform": sys.platform,
            "platform_system": platform.system(),
            "platform_machine": platform.machine(),
            "platform_release": platform.release(),
            "platform_version": platform.version(),
            "platform_python_implementation": platform.python_implementation(),
            "implementation_name": sys.implementation.name,
            "implementation_version": platform.python_version(),
            "python_full_version": platform.python_version(),
            "python_version": ".".join(platform.python_version_tuple()[:2]),
        },
    }


def reaches_packages() -> bool:
    """Whether the drone has a pip that, as its owner has set it up, can download."""
    with tempfile.TemporaryDirectory() as scratch:
        download = "download", "--no-deps", "--no-cache-dir", "--retries=0", "--timeout=5"
        command = sys.executable, "-m", "pip", *download, f"--dest={scratch}", "pip"
        return output_of(*command, seconds=30) is not None


def install(
    venv: Path,
    packages: Path,
    requirements: Sequence[str],
    desktop: Desktop,
    guard: Callable[[], None],
) -> None:
    """`packages` holds Skyspot's wheel, and for a drone with no internet all that it needs."""
    # ~/.local often holds pip's OpenCV, which would hide JetPack's.
    environment = {"PYTHONNOUSERSITE": "1", "PATH": SEARCH_PATH}

    def run(*command: str | Path) -> None:
        desktop.run(command, guard, "The runtime did not install", environment)

    # JetPack ships without ensurepip, so the venv gets its pip from a wheel.
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", venv)
    python, brought = venv / "bin/python", next(packages.glob("pip-*.whl"), None)
    options = ["install", "--quiet", "--disable-pip-version-check", "--no-warn-conflicts"]
    options += ["--no-index", f"--find-links={packages.as_uri()}"] if brought else []
    first = [brought / "pip"] if brought else ["-m", "pip"]
    own = next(packages.glob("skyspot-*.whl"))
    run(python, *first, *options, "--ignore-installed", "--no-deps", "--no-compile", "pip", own)
    run(python, "-m", "pip", *options, "--prefer-binary", *requirements)
    os.sync()


def write_launcher(version: Path, python: str, is_own_runtime: bool) -> None:
    """A version's `skyspot`: its runtime, with its own engines."""
    variables = {
        "SKYSPOT_SOCKET": socket_path().absolute(),
        "SKYSPOT_CACHE": version / "cache",
        "SKYSPOT_FLASHED": version,
        **({"PYTHONNOUSERSITE": 1} if is_own_runtime else {}),
    }
    lines = [
        "#!/bin/sh",
        *(f"export {name}={shlex.quote(str(value))}" for name, value in variables.items()),
        f'export PATH="$PATH:{CUDA_PROGRAMS}"',
        f'exec {shlex.quote(python)} -m edge "$@"\n',
    ]
    (version / "skyspot").write_text("\n".join(lines))
    (version / "skyspot").chmod(0o700)
