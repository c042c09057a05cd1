"""JetPack and the libraries that come with it."""

import os
import re
from contextlib import closing
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

from edge.errors import UserError
from edge.tensorrt.libraries import Gpu, is_jetson, load
from export.doctor.findings import Finding, failed, ok, skipped, warning

JETPACKS = {32: 4, 34: 5, 35: 5, 36: 6, 38: 7, 39: 7}  # by Jetson Linux's release
OLDEST_RELEASE = 36
NOT_A_JETSON = "This is not a Jetson."
PIPS_OPENCV = re.compile(r"opencv[-_](contrib[-_])?python([-_]headless)?", re.IGNORECASE)


def jetpack(root: Path) -> Finding:
    if not is_jetson():
        return skipped(NOT_A_JETSON)
    path = root / "etc/nv_tegra_release"
    text = path.read_text(errors="replace") if path.exists() else ""
    if not (found := re.search(r"R(\d+) \(release\), REVISION: ([\d.]+)", text)):
        return failed(f"{path} names no release.", "Flash the board with JetPack 6 or 7.")
    release, linux = int(found[1]), f"Jetson Linux {found[1]}.{found[2]}"
    name = f"JetPack {JETPACKS[release]} ({linux})" if release in JETPACKS else linux
    if release < OLDEST_RELEASE:
        return failed(f"{name} is too old.", "Flash the board with JetPack 6 or 7.")
    if release not in JETPACKS:
        return warning(f"{name} is unknown to Skyspot.", "Rely on the engine's self-test.")
    return ok(f"{name}.")


def tensorrt(is_needed: bool) -> Finding:
    try:
        version = load("tensorrt").__version__
    except UserError as error:
        if not is_needed:
            return skipped("No TensorRT, so the CPU runs the model.")
        if not is_jetson():
            return failed("TensorRT does not load.", str(error))
        return failed(
            f"TensorRT does not load ({error.__context__}).",
            "Run `sudo apt install nvidia-jetpack`, and use JetPack's Python in a venv made with "
            "--system-site-packages, as `skyspot flash --install` does.",
        )
    from export.engine.plan import check_version

    try:
        check_version(version)
    except UserError as error:
        return failed(f"TensorRT {version}.", str(error))
    return ok(f"TensorRT {version}.")


def pycuda(is_needed: bool) -> Finding:
    try:
        with closing(Gpu()) as gpu:
            return ok(f"pycuda reaches {gpu.name}.")
    except UserError as error:
        if is_needed:
            return failed("pycuda cannot reach a GPU.", str(error))
        return skipped("No pycuda or no GPU, so the CPU runs the model.")


def opencv(source: str) -> Finding:
    try:
        cv2 = import_module("cv2")
    except ImportError as error:
        remedy = "Run `pip install opencv-python`."
        if "numpy" in str(error).lower():
            remedy = "It was built for NumPy 1. Run `pip install 'numpy<2'`."
        elif is_jetson():
            remedy = "Run `sudo apt install nvidia-opencv`, and use --system-site-packages."
        return failed(f"OpenCV does not load ({error}).", remedy)
    from edge.camera.devices import has_gstreamer

    name = f"OpenCV {cv2.__version__} in {os.path.dirname(cv2.__file__ or '')}"
    if has_gstreamer():
        return ok(f"{name}, with GStreamer.")
    if not (is_jetson() or re.search(r"^csi(:\d+)?$|!", source, re.IGNORECASE)):
        return ok(f"{name}. It has no GStreamer, which only CSI cameras and pipelines need.")
    names = {each.metadata["Name"] or "" for each in distributions()}
    if pips := sorted(filter(PIPS_OPENCV.fullmatch, names)):
        return failed(
            f"pip's {name} has no GStreamer, and hides the system's.",
            f"Run `pip uninstall {' '.join(pips)}`, in a venv made with --system-site-packages.",
        )
    return failed(f"{name} has no GStreamer.", "Use the system's: nvidia-opencv on a Jetson.")
