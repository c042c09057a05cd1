"""What the flight log costs: python -m benchmarks.flight_log recorder|hour|crowd

Boxes come from a script, so that only the log's own work is timed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from edge.bundle import load_bundle
from edge.recording.summary import FlightSummary
from tests.support.logged_flight import Crowd, only_log, sortie, survey_frame
from tests.support.parts import SKYSPOT

RATE = 30
SIZE = 1920, 1080
LOGS = Path("runs/benchmarks/flight-logs")


def recorder(objects: int, frames: str, count: int = 8 * RATE) -> None:
    """In real time, at 1080p."""
    frame = cv2.resize(survey_frame(0, (960, 540)), SIZE)
    frame = cv2.add(frame, np.random.default_rng(0).integers(0, 6, frame.shape, np.uint8))
    spent = []
    with tempfile.TemporaryDirectory() as folder, Crowd(load_bundle(), objects) as detector:
        with sortie(detector, folder, 1 / RATE, {"frames": frames}) as flying:
            watch = flying.flight.watchers.pop()

            def timed(outcome: object) -> None:
                began = time.perf_counter()
                watch(outcome)
                spent.append((time.perf_counter() - began) * 1000)

            flying.flight.watchers.append(timed)
            for _ in range(count):
                time.sleep(max(flying.now - time.monotonic(), 0))
                flying.fly(1, lambda _: frame)
            threads = flying.recorder._thread, flying.recorder._darkroom._thread
            beside = sum(time.clock_gettime(time.pthread_getcpuclockid(e.ident)) for e in threads)
            began = time.perf_counter()
            flying.recorder.close()
            closing = time.perf_counter() - began
        log = only_log(Path(folder))
        flight, seconds = FlightSummary.of(log), count / RATE
        print(
            f"{objects:3} objects, frames {frames:4}: {np.median(spent):.2f} ms in the loop "
            f"(p99 {np.percentile(spent, 99):.2f}), {beside / seconds:.0%} of a core beside it, "
            f"{log.stat().st_size / seconds * 3600 / 1e9:.2f} GB an hour, closes in "
            f"{closing * 1000:.0f} ms; {flight.frames} results and {flight.images} images of {count}"
        )


def make_log(name: str, objects: int, minutes: float) -> Path:
    """Kept, since it takes minutes to fly. The objects are replaced every ten seconds."""
    if not (folder := LOGS / f"{name}-{minutes:g}").exists():
        frame = survey_frame(0, (960, 540))
        with (
            Crowd(load_bundle(), objects) as detector,
            sortie(detector, folder, 1 / RATE) as flying,
        ):
            for index in range(round(minutes * 60 * RATE)):
                detector.first_class = index // (10 * RATE) % 2
                flying.fly(1, lambda _: frame)
    return only_log(folder)


def afterwards(log: Path) -> None:
    with tempfile.TemporaryDirectory() as out:
        for command in ["report", log, "--out", out], ["replay", log]:
            began = time.perf_counter()
            with subprocess.Popen(
                [*SKYSPOT, *command, "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as process:
                figures, usage = json.load(process.stdout), os.wait4(process.pid, 0)[2]
            print(
                f"{command[0]} of {figures['frames']} frames, {figures['objects']} objects, "
                f"{log.stat().st_size / 1e6:.0f} MB: {time.perf_counter() - began:.1f} s, "
                f"{usage.ru_maxrss / 1024:.0f} MiB",
                figures.get(
                    "identical", f"page {Path(out, 'report.html').stat().st_size / 1e6:.1f} MB"
                ),
            )


if __name__ == "__main__":
    job = sys.argv[1] if sys.argv[1:] else "recorder"
    if job == "recorder":
        for case in (1, "none"), (20, "none"), (900, "none"), (20, "jpeg"), (20, "png"):
            recorder(*case)
    else:
        objects, lengths = {"hour": (20, (6, 60)), "crowd": (900, (1, 5))}[job]
        for each in [make_log(job, objects, minutes) for minutes in lengths]:
            afterwards(each)
