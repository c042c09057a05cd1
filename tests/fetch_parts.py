"""Installs the real parts that cannot share the tests' own environment, into .parts/.

A part that will not install is reported, and the tests that need it then skip, or fail in CI.
"""

import shutil
import subprocess
import sys
from pathlib import Path

PARTS = Path(__file__).parents[1] / ".parts"
SYSTEM_PYTHON = "/usr/bin/python3"
PARTS_PYTHON = PARTS / "system/bin/python"
BINDINGS = {
    "8.6": "tensorrt-bindings==8.6.1",
    "10.3": "tensorrt-cu12-bindings==10.3.0",
    "10.16": "tensorrt-cu12-bindings==10.16.1.*",
    "11": "tensorrt-cu13-bindings==11.4.*",
}


def run(*command, cwd=None):
    return subprocess.run(command, check=True, capture_output=True, text=True, cwd=cwd).stdout


def fetch_bindings(folder, requirement):
    """NVIDIA's Python bindings, with empty libraries behind them so that they import."""
    # The older ones have no build for today's Python.
    run(PARTS_PYTHON, "-m", "pip", "install", "--no-deps", "--target", folder, requirement)
    (library,) = (folder / "tensorrt_bindings").glob("*.so")
    undefined = [line.split()[-1] for line in run("nm", "-D", "-u", library).splitlines()]
    theirs = [
        name
        for name in undefined
        if "@" not in name and not name.startswith(("Py", "_Py", "__", "_ITM"))
    ]
    source = folder / "empty.c"
    source.write_text("".join(f"int {name}(void) {{ return 0; }}\n" for name in theirs))
    for line in run("readelf", "-d", library).splitlines():
        if "(NEEDED)" in line and "[libnv" in line:
            run("gcc", "-shared", "-fPIC", source, "-o", folder / line.split("[")[1].rstrip("]"))


def fetch_system_packages(folder):
    """The runtime's needs for the system's Python, whose OpenCV has GStreamer, as on a Jetson."""
    run(SYSTEM_PYTHON, "-c", "import cv2")
    run(SYSTEM_PYTHON, "-m", "venv", "--system-site-packages", folder)
    wanted = "numpy<2 mcap openvino pillow psutil pydantic pymavlink pyserial pyyaml rich typer"
    run(folder / "bin/python", "-m", "pip", "install", *wanted.split())


def fetch_debian(folder):
    """Unpacked, since installing would start a real SSH server."""
    folder.mkdir(parents=True)
    run("apt-get", "download", "openssh-server", "libwrap0", "libnss-wrapper", "sudo", cwd=folder)
    for package in folder.glob("*.deb"):
        run("dpkg", "-x", package, folder)


def main():
    jobs = {"system": (fetch_system_packages,), "debian": (fetch_debian,)}
    jobs |= {f"tensorrt-{version}": (fetch_bindings, wheel) for version, wheel in BINDINGS.items()}
    for name, (fetch, *arguments) in jobs.items():
        folder = PARTS / name
        if not (folder / ".ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            try:
                fetch(folder, *arguments)
                (folder / ".ready").touch()
            except (OSError, subprocess.CalledProcessError) as error:
                print(
                    f"Could not set up {name}: {getattr(error, 'stderr', error)}", file=sys.stderr
                )


if __name__ == "__main__":
    main()
