"""What the flight log costs: python -m benchmarks.flight_log recorder|report|replay

Boxes come from a script, so that only the log's own work is timed.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil

from edge.bundle import load_bundle
from edge.recording.summary import FlightSummary
from tests.support.logged_flight import Crowd, only_log, sortie, survey_frame
from tests.support.parts import SKYSPOT

RATE = 30
SIZE = 1920, 1080
FLIGHTS = (1, 6), (20, 6), (20, 60), (900, 1), (900, 5)  # objects a frame, and minutes
LOGS = Path("runs/benchmarks/flight-logs")


def recorder(objects: int, frames: str, count: int = 6 * RATE) -> None:
    """In real time, at 1080p."""
    # Each with its own noise, or the log's compression would find one frame in the next.
    random, ground = np.random.default_rng(0), cv2.resize(survey_frame(0, (960, 540)), SIZE)
    shots = [cv2.add(ground, random.integers(0, 6, ground.shape, np.uint8)) for _ in range(RATE)]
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
                flying.fly(1, lambda index: shots[index % RATE])
            threads = flying.recorder._thread, flying.recorder._darkroom._thread
            beside = sum(time.clock_gettime(time.pthread_getcpuclockid(e.ident)) for e in threads)
            began = time.perf_counter()
            flying.recorder.close()
            closing = time.perf_counter() - began
        flight = FlightSummary.of(log := only_log(Path(folder)))
        size, seconds = log.stat().st_size, count / RATE
    print(
        f"{objects:3} objects, frames {frames:4}: {np.median(spent):.2f} ms in the loop "
        f"(p99 {np.percentile(spent, 99):.2f}), {beside / seconds:.1%} of a core beside it, "
        f"{size / seconds * 3600 / 1e9:.2f} GB an hour, closes in {closing * 1000:.0f} ms; "
        f"{flight.frames} results and {flight.images} images of {count}"
    )


def make_log(objects: int, minutes: float) -> Path:
    """Kept, since it takes minutes to fly. The objects are replaced every ten seconds."""
    if not (folder := LOGS / f"{objects}-objects-{minutes:g}-minutes").exists():
        frame = survey_frame(0, (960, 540))
        with (
            Crowd(load_bundle(), objects) as detector,
            sortie(detector, folder, 1 / RATE) as flying,
        ):
            for index in range(round(minutes * 60 * RATE)):
                detector.first_class = index // (10 * RATE) % 2
                flying.fly(1, lambda _: frame)
    return only_log(folder)


def afterwards(log: Path, command: str) -> None:
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as printed:
        arguments = [*SKYSPOT, command, log, "--json", *["--out", out] * (command == "report")]
        began, memory, busy = time.perf_counter(), 0, 0.0
        process = psutil.Popen(arguments, stdout=printed, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            memory = max(memory, process.memory_info().rss)
            busy = sum(process.cpu_times()[:2])
            time.sleep(0.02)
        seconds = time.perf_counter() - began
        printed.seek(0)
        figures, page = json.load(printed), Path(out, "report.html")
        print(
            f"{command} of {figures['frames']} frames, {figures['objects']} objects, "
            f"{log.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s ({busy:.1f} s of CPU), "
            f"{memory / 1e6:.0f} MB,",
            f"page {page.stat().st_size / 1e6:.1f} MB" if page.exists() else figures["identical"],
        )


if __name__ == "__main__":
    job = sys.argv[1] if sys.argv[1:] else "recorder"
    if job == "recorder":
        for case in (1, "none"), (20, "none"), (900, "none"), (20, "jpeg"), (20, "png"):
            recorder(*case)
    else:
        for log in [make_log(*each) for each in FLIGHTS]:
            afterwards(log, job)
