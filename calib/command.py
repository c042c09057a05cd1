"""`skyspot calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.commands.options import AsJson, Model
from edge.errors import UserError, suggest


def calibrate(
    source: Annotated[Path, Argument(help="A dataset, a folder of images or a flight video.")],
    model: Model = None,
    out: Annotated[
        Path | None,
        Option(help="Default: the bundle itself, or model.skyspot for a shipped one."),
    ] = None,
    val: Annotated[
        Path | None, Option(help="What to judge on. Default: a held-out part of SOURCE.")
    ] = None,
    frames: Annotated[int, Option(min=1, max=5000, help="How many frames to calibrate on.")] = 200,
    method: Annotated[
        str, Option(help="percentile, mse, entropy, or auto for the best of them.")
    ] = "auto",
    max_loss: Annotated[
        float, Option(min=0, help="AP points that INT8 may lose. Scales every limit.")
    ] = 0.5,
    fine_tune: Annotated[int, Option(min=0, help="Steps of quantisation-aware fine-tuning.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Add an INT8 graph to a bundle, if it passes the accuracy gate."""
    from calib.calibrate import Settings, add_int8, describe, refusal
    from calib.gate import Limits
    from calib.ranges import METHODS
    from calib.sources import open_sources
    from edge.bundle import NAMED_BUNDLES, check_bundle_name, load_bundle
    from edge.console import console

    if method not in ("auto", *METHODS):
        raise UserError(f"Unknown method '{method}'. {suggest(method, ('auto', *METHODS))}")
    check_bundle_name(out)
    own_file = None if str(model) in NAMED_BUNDLES else model
    target = out or own_file or Path("model.skyspot")
    if not (out or own_file) and target.exists():
        raise UserError(
            f"{target} exists. Name it with --model to calibrate it, or choose another --out."
        )
    if fine_tune:
        import torch  # noqa: F401  # so that a missing extra is reported before the work starts
    bundle = load_bundle(model)
    sources = open_sources(source, val, bundle.manifest.labels)
    bundle = add_int8(bundle, sources, Settings(frames, method, Limits(max_loss), fine_tune))
    gate = bundle.manifest.gate
    assert gate is not None
    if not gate.passed:
        raise UserError(f"{refusal(gate)} Nothing was written.")
    describe(bundle)
    bundle.save(target)
    console.print(f"Saved {target}")
    if as_json:
        print(gate.model_dump_json())
