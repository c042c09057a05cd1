"""From a measurement to the figures that are printed."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from edge.bench.record import FrameTimes, Measurement, Trial
from edge.board import Reading
from edge.laps import STAGES

PERCENTILES = {"p50": 50, "p95": 95, "p99": 99, "worst": 100}
SLOWEST_LAYERS = 12

Figures = dict[str, Any]


def stage_seconds(frame: FrameTimes) -> dict[str, float]:
    """Publishing runs on until the bytes have left, if the frame had anything new to say."""
    waited = frame.captured + frame.whole - frame.handed_over
    return frame.stages | {"publishing": frame.stages["publishing"] + waited}


def _spread(seconds: Sequence[float]) -> dict[str, float] | None:
    if not seconds:
        return None
    values = np.percentile(seconds, list(PERCENTILES.values())) * 1000
    return dict(zip(PERCENTILES, values.round(3).tolist(), strict=True))


def summarise(measurement: Measurement, budget_ms: float | None) -> Figures:
    trials = [_trial_figures(each) for each in measurement.trials]
    late = [each["name"] for each in trials if budget_ms and each["whole"]["p99"] > budget_ms]
    return {
        "machine": measurement.machine,
        "source": measurement.source,
        "memory_mib": round(measurement.memory_mib, 1),
        "power_mode": measurement.power_mode and measurement.power_mode.name,
        "throttled": measurement.throttled,
        "overcurrents": measurement.overcurrents,
        "budget_ms": budget_ms,
        "over_budget": late,
        "results": trials,
    }


def _trial_figures(trial: Trial) -> Figures:
    frames, stages = trial.frames, list(map(stage_seconds, trial.frames))
    fps = len(frames) / max(trial.seconds, 1e-9)
    busy = fmean(each.handed_over - each.captured - each.stages["capture"] for each in frames)
    layers = sorted(trial.layers.items(), key=lambda each: -each[1])[:SLOWEST_LAYERS]
    return {
        "name": trial.name,
        "engine": trial.engine,
        "frame": trial.frame,
        "input": trial.input,
        "frames": len(frames),
        "dropped": trial.dropped,
        "fps": round(fps, 2),
        "max_fps": round(1 / busy, 2),
        "objects": round(fmean(each.objects for each in frames), 1),
        "start_up_s": round(trial.start_up_s, 3),
        # A CPU has nothing to upload.
        "stages": {name: _spread([each.get(name, 0) for each in stages]) for name in STAGES},
        "whole": _spread([each.whole for each in frames]),
        "whole_with_news": _spread([each.whole for each in frames if each.sent]),
        "link_cpu_ms": trial.link_cpu_s and round(trial.link_cpu_s / len(frames) * 1000, 3),
        "layers": [{"name": name, "ms": round(seconds * 1000, 4)} for name, seconds in layers],
        "board": _board_figures(trial.readings, fps) if trial.readings else None,
    }


def _board_figures(readings: Sequence[Reading], fps: float) -> dict[str, float | None]:
    figures: dict[str, float | None] = {}
    for name, column in zip(Reading._fields, zip(*readings, strict=True), strict=True):
        known = [each for each in column if each is not None]
        figures[name] = (
            round(max(known) if name == "celsius" else fmean(known), 2) if known else None
        )
    watts = figures["watts"]
    return figures | {"joules_a_frame": watts and round(watts / fps, 4)}
