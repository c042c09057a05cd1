"""Each desktop command, and the Python API, on small and large inputs.

    python -m benchmarks.wide DATASET [api|commands]

DATASET is in VisDrone's format, and its images are repeated to make up the numbers.
"""

import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import psutil

from edge import Detector
from edge.camera.source import Capture
from edge.geo.pose import Lack
from edge.images import list_images, read_image
from edge.profile import Profile
from edge.survey import Surveyor

FRAMES = {
    "VGA": (640, 480),
    "720p": (1280, 720),
    "1080p": (1920, 1080),
    "portrait": (1080, 1920),
    "4K": (3840, 2160),
    "20 MP": (5472, 3648),
}
COUNTS = (10, 1000, 10_000)
SLOW_LIMIT = 1000  # images, for the commands that encode each one or run several engines


def milliseconds(job, runs: int = 30) -> float:
    times = []
    for index in range(runs):
        began = time.perf_counter()
        job(index)
        times.append(time.perf_counter() - began)
    return float(np.median(times) * 1000)


def time_api(dataset: Path) -> None:
    crowded = max((dataset / "annotations").iterdir(), key=lambda each: each.stat().st_size)
    image = read_image(dataset / "images" / f"{crowded.stem}.jpg")
    detector = Detector()
    for name, size in FRAMES.items():
        frame = cv2.resize(image, size)
        print(f"Detector, {name}: {milliseconds(lambda _, frame=frame: detector(frame)):.1f} ms")
    frame = cv2.resize(image, FRAMES["1080p"])
    scores = Detector(min_score=0.001)(frame).scores
    for count in 1, 100, 900:
        detector.min_score = float(scores[count - 1]) * 0.9999
        found, surveyor = (
            detector(frame),
            Surveyor(Profile(), detector.labels, 1280, lambda _: Lack.FIX),
        )
        detecting = milliseconds(lambda _: detector(frame))
        tracking = milliseconds(
            lambda i, s=surveyor, f=found: s.observe(Capture(frame, i, i / 30), f)
        )
        print(f"{len(found)} boxes: detecting {detecting:.1f} ms, tracking {tracking:.2f} ms")


def repeated(dataset: Path, count: int, folder: Path) -> Path:
    for part in "images", "annotations":
        (folder / part).mkdir(parents=True)
    for index, image in enumerate(islice(cycle(list_images(dataset / "images")), count)):
        name = f"{index // 2}clip_{index}"
        (folder / "images" / f"{name}.jpg").symlink_to(image)
        (folder / "annotations" / f"{name}.txt").symlink_to(
            dataset / "annotations" / f"{image.stem}.txt"
        )
    return folder


def run(name: str, *arguments: object) -> None:
    command = [sys.executable, "-m", "edge", *map(str, arguments)]
    began, peak = time.monotonic(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    failure = f", EXIT {process.returncode}" * bool(process.returncode)
    print(f"{name}: {time.monotonic() - began:.1f} s, {peak / 2**20:.0f} MiB{failure}", flush=True)


def time_commands(dataset: Path, scratch: Path) -> None:
    run("--help", "--help")
    image = read_image(list_images(dataset / "images")[0])
    for name in "VGA", "1080p", "4K":
        video, frame = scratch / f"{name}.mp4", cv2.resize(image, FRAMES[name])
        writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"mp4v"), 30, FRAMES[name])
        for index in range(150):
            writer.write(np.roll(frame, 4 * index, axis=1))
        writer.release()
        run(f"detect, 150 frames of {name}", "detect", video)
    for count in COUNTS:
        data = repeated(dataset, count, scratch / str(count))
        run(f"detect, {count}", "detect", data / "images")
        run(f"data check, {count}", "data", "check", data)
        run(f"data convert, {count}", "data", "convert", data, scratch / f"c{count}", "--to=coco")
        run(f"eval, {count}", "eval", data)
        if count <= SLOW_LIMIT:
            run(f"calibrate, {count}", "calibrate", data, "--out", scratch / "model.skyspot")


if __name__ == "__main__":
    wanted, source = sys.argv[2:] or ["api", "commands"], Path(sys.argv[1]).absolute()
    if "api" in wanted:
        time_api(source)
    if "commands" in wanted:
        with tempfile.TemporaryDirectory() as folder:
            time_commands(source, Path(folder))
