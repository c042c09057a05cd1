"""From a cold start to the first detection, and peak memory over all processes.

    python -m benchmarks.start_up SOURCE [PEER_MODEL]

SOURCE is as for `skyspot run`. PEER_MODEL is one of the exports that benchmarks.speed leaves in
runs/benchmarks. This process loads no library that theirs do, which would lower their PSS.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from edge.bench.memory import memory_mib
from edge.service.status import ask_status

RUNS, WATCHED_SECONDS = 3, 5
PEER = """
import pathlib, sys
from ultralytics import YOLO
for _ in YOLO(sys.argv[1], task="detect").predict(sys.argv[2], imgsz=(736, 1280), stream=True):
    pathlib.Path(sys.argv[3]).touch()
"""


def watch(command: list[str], has_detected: Callable[[], bool]) -> tuple[float, float]:
    began, peak = time.monotonic(), 0.0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not has_detected():
            if process.poll() is not None:
                sys.exit(f"It ended with no detection: {command}")
            time.sleep(0.01)
        seconds = time.monotonic() - began
        while time.monotonic() - began < seconds + WATCHED_SECONDS and process.poll() is None:
            peak = max(peak, memory_mib(process))
            time.sleep(0.1)
        with suppress(psutil.NoSuchProcess):  # a short video has ended by itself
            process.terminate()
    return seconds, peak


def main(source: str, peer: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch, socket.socket(type=socket.SOCK_DGRAM) as ground:
        ground.bind(("127.0.0.1", 0))
        os.environ.update(SKYSPOT_SOCKET=f"{scratch}/status", YOLO_OFFLINE="1")
        link, mark = f"udpout:127.0.0.1:{ground.getsockname()[1]}", Path(scratch, "detected")
        run = [sys.executable, "-m", "edge", "run", "--source", source, "--mavlink", link]
        jobs = {"Skyspot": (run, lambda: bool((now := ask_status()) and now.frames))}
        if peer:
            jobs["Ultralytics"] = [sys.executable, "-c", PEER, peer, source, str(mark)], mark.exists
        results: dict[str, list[tuple[float, float]]] = {name: [] for name in jobs}
        for name in list(jobs) * RUNS:
            mark.unlink(missing_ok=True)
            results[name].append(watch(*jobs[name]))
    for name, runs in results.items():
        seconds, peaks = zip(*runs, strict=True)
        print(f"{name}: {median(seconds):.2f} s to the first detection, {max(peaks):.0f} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
