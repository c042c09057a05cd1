"""Adding an INT8 graph to a bundle, if one can be made that passes the gate."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from rich.table import Table

from calib.drift import Drift
from calib.equalise import equalise
from calib.gate import Judge, Limits
from calib.graph import Graph
from calib.qdq import layer_names, quantise, tensors_to_measure
from calib.ranges import LEVELS, METHODS
from calib.rules import check_rules
from calib.selection import Canvases
from calib.sources import Sources
from calib.statistics import channel_peaks, histograms, largest
from edge.bundle import INT8_GRAPH, Bundle
from edge.console import console, with_progress
from edge.inference.cpu import OpenVINOBackend
from edge.inference.fit import PIXEL_SCALE
from edge.manifest import Gate
from edge.reference import record_reference

DRIFT_FRAMES, SENSITIVITY_FRAMES = 24, 6
# With more than a third of its layers in FP16, an engine would gain little from INT8.
FLOAT_SHARES = (0, 1 / 24, 1 / 12, 1 / 6, 1 / 3)


@dataclass(frozen=True)
class Settings:
    frame_count: int = 200
    method: str = "auto"
    limits: Limits = field(default_factory=Limits)
    fine_tuning_steps: int = 0


def add_int8(bundle: Bundle, sources: Sources, settings: Settings) -> Bundle:
    """The bundle with the gate's verdict, and with the INT8 graph only if it passed."""
    bundle = Bundle(
        bundle.manifest, {name: each for name, each in bundle.files.items() if "int8" not in name}
    )
    judge = Judge(bundle, sources.judging, settings.limits)
    if verdict := judge.lack_of_evidence():
        return bundle.changed(gate=verdict)
    with tempfile.TemporaryDirectory(prefix="skyspot-") as folder:
        canvases = Canvases.choose(
            sources.calibration, settings.frame_count, bundle.manifest.input, Path(folder)
        )
        peaks = channel_peaks(bundle.graph("fp32"), with_progress(canvases, "Measuring peaks"))
        graph, tensor_peaks = equalise(bundle.graph("fp32"), peaks)
        method, limits = _choose_limits(graph, tensor_peaks, canvases, settings.method)
        if not bundle.manifest.imported:  # our own graphs' pixels fit INT8 exactly
            limits[Graph(graph).of_type("Conv")[0].input[0]] = PIXEL_SCALE * LEVELS
        if steps := settings.fine_tuning_steps:
            (spool := Path(folder, "unseen")).mkdir()
            unseen = Canvases.choose(sources.judging, DRIFT_FRAMES, bundle.manifest.input, spool)
            if tuned := _tuned_if_better(graph, limits, canvases, unseen, steps):
                graph, limits = tuned
            else:
                steps = 0
        int8, verdict = _pass_gate(graph, limits, canvases, judge)
    facts = {"calibration_frames": len(canvases), "method": method, "fine_tuning_steps": steps}
    bundle = bundle.changed(
        gate=verdict.model_copy(update=facts),
        peak_activation=max(bundle.manifest.peak_activation, largest(peaks)),
    )
    if not verdict.passed:
        return bundle
    check_rules(int8)
    bundle = bundle.changed({INT8_GRAPH: int8})
    return record_reference(bundle, OpenVINOBackend(bundle, "int8"))


def _choose_limits(
    graph: bytes, peaks: dict[str, float], canvases: Canvases, method: str
) -> tuple[str, dict[str, float]]:
    wanted = {name: peaks[name] for name in tensors_to_measure(graph)}
    counted = histograms(graph, wanted, with_progress(canvases, "Counting values"))
    names = list(METHODS) if method == "auto" else [method]
    options = {
        name: {tensor: METHODS[name](each) for tensor, each in counted.items()} for name in names
    }
    if method == "auto":
        drift, layers = Drift(graph, canvases.of_commonest_shape(DRIFT_FRAMES)), layer_names(graph)
        errors = {name: drift(quantise(graph, limits, layers)) for name, limits in options.items()}
        console.print(
            "Output error by method: "
            + ", ".join(f"{name} {each:.2%}" for name, each in errors.items())
        )
        method = min(errors, key=errors.__getitem__)
    return method, options[method]


def _tuned_if_better(
    graph: bytes, limits: dict[str, float], canvases: Canvases, unseen: Canvases, steps: int
) -> tuple[bytes, dict[str, float]] | None:
    from calib.fine_tune import fine_tune

    tuned = fine_tune(graph, limits, canvases, steps)
    drift, layers = Drift(graph, unseen.of_commonest_shape(DRIFT_FRAMES)), layer_names(graph)
    before, after = drift(quantise(graph, limits, layers)), drift(quantise(*tuned, layers))
    console.print(
        f"Fine-tuning took the output error from {before:.2%} to {after:.2%}"
        + ("." if after < before else ", so it is not used.")
    )
    return tuned if after < before else None


def _pass_gate(
    graph: bytes, limits: dict[str, float], canvases: Canvases, judge: Judge
) -> tuple[bytes, Gate]:
    """Leave more and more of the most sensitive layers in float until the gate is passed."""
    layers = layer_names(graph)
    for attempt, count in enumerate(sorted({round(len(layers) * share) for share in FLOAT_SHARES})):
        if attempt == 1:
            drift = Drift(graph, canvases.of_commonest_shape(SENSITIVITY_FRAMES))
            harm = {
                name: drift(quantise(graph, limits, [name]))
                for name in with_progress(layers, "Ranking layers")
            }
            layers.sort(key=harm.__getitem__, reverse=True)
        int8 = quantise(graph, limits, layers[count:])
        verdict = judge(int8).model_copy(update={"float_layers": tuple(layers[:count])})
        if verdict.passed:
            break
        console.print(f"With {count} of {len(layers)} layers in FP16, {verdict.failures[0]}.")
    return int8, verdict


def describe(bundle: Bundle) -> None:
    if (gate := bundle.manifest.gate) is None:
        return
    if gate.float_figures:
        table = Table(f"On {gate.judged_frames} frames, %", "Float", "INT8", box=None)
        for name, before in gate.float_figures.items():
            table.add_row(
                name,
                *(
                    "-" if each is None else f"{each:.2f}"
                    for each in (before, gate.int8_figures[name])
                ),
            )
        console.print(table)
    if gate.passed:
        console.print(
            "INT8 passed the gate, "
            f"with {gate.method} ranges and {len(gate.float_layers)} more layers in FP16."
        )
    else:
        console.print(refusal(gate), style="yellow")


def refusal(gate: Gate) -> str:
    return (
        f"INT8 is refused: {'; '.join(gate.failures)}. "
        "Run `skyspot calibrate` on frames like those of "
        "a real flight, with objects in view, or add --fine-tune 300."
    )
