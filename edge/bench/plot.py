"""A bench run as a picture."""

import io

import numpy as np
from matplotlib.figure import Figure

from edge.bench.figures import stage_seconds
from edge.bench.record import Measurement
from edge.laps import STAGES


def plot(measurement: Measurement, budget_ms: float | None) -> bytes:
    """A PNG of where the time goes, and of how the whole is spread."""
    trials, stream = measurement.trials, io.BytesIO()
    figure = Figure((10, 5 + 0.35 * len(trials)), layout="constrained")
    bars, curves = figure.subplots(2, height_ratios=(1.2 + 0.35 * len(trials), 3.8))
    frames = [list(map(stage_seconds, each.frames)) for each in trials]
    places, left = np.arange(len(trials)), np.zeros(len(trials))
    for stage in STAGES:
        ms = [np.median([each.get(stage, 0) for each in own]) * 1000 for own in frames]
        bars.barh(places, ms, left=left, label=stage)
        left += ms
    bars.set_yticks(places, [each.name for each in trials], parse_math=False)
    bars.invert_yaxis()
    bars.set_xlabel("median of each stage, ms")
    bars.legend(ncols=5, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    for trial in trials:
        whole = np.sort([each.whole * 1000 for each in trial.frames])
        curves.step(whole, np.linspace(0, 100, len(whole)), where="post")
    for text in curves.legend(list(curves.lines), [each.name for each in trials]).get_texts():
        text.set_parse_math(False)
    if budget_ms:
        curves.axvline(budget_ms, color="crimson", linestyle=":")
    curves.set(xlabel="the whole, ms", ylabel="% of frames at or under", xlim=(0, None))
    curves.grid(alpha=0.3)
    figure.savefig(stream, format="png", dpi=110)
    return stream.getvalue()
