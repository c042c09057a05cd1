"""Timing in alternating turns, and untrained Ultralytics models to compare with."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

os.environ |= {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
    "ORT_DISABLE_TELEMETRY": "1",
}

WORK = Path("runs/benchmarks").absolute()


def alternate(
    jobs: Mapping[str, Callable[[int], Any]], rounds: int = 12, calls: int = 10, pause: float = 0.02
) -> dict[str, np.ndarray]:
    """Milliseconds of each call. Machines drift, so only ratios within one run mean anything."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for turn in range(rounds):
        for name, job in jobs.items():
            time.sleep(pause)  # lets the last job's threads stop spinning
            for call in range(-2, calls):
                began = time.perf_counter()
                job(turn * calls + call)
                if call >= 0:
                    times[name].append((time.perf_counter() - began) * 1000)
    return {name: np.array(each) for name, each in times.items()}


def untrained_yolo(name: str, class_count: int = 10) -> Any:
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    WORK.mkdir(parents=True, exist_ok=True)
    os.chdir(WORK)  # it exports into the current folder
    yolo = YOLO(f"{name}.yaml")
    settings = yolo.model.args
    yolo.model = DetectionModel(f"{name}.yaml", nc=class_count, verbose=False)
    yolo.model.args, yolo.model.task = settings, "detect"
    return yolo
