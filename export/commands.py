"""`skyspot export` and `skyspot build`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.commands.options import Model, PrecisionOption, Tta
from edge.errors import UserError
from trainer.commands.train import DEFAULT_RUN

DEFAULT_FRAME = "1920x1080"


def export(
    checkpoint: Annotated[Path, Argument(help="A checkpoint, or a run's folder.")] = DEFAULT_RUN,
    out: Annotated[
        Path | None, Option(help="Default: model.skyspot beside the checkpoint.")
    ] = None,
    frames: Annotated[
        Path | None, Option(help="What to calibrate on. Default: the run's dataset.")
    ] = None,
    calibrate: Annotated[bool, Option(help="Add an INT8 graph, if it passes the gate.")] = True,
    size: Annotated[
        int | None, Option(help="The input's long side. Default: what it was trained for.")
    ] = None,
    engine: Annotated[str | None, Option(help="Also build an fp16 or int8 engine here.")] = None,
) -> None:
    """Make a bundle from a checkpoint, with INT8 by default."""
    from calib.calibrate import Settings, add_int8, describe
    from calib.sources import open_sources
    from edge.bundle import check_bundle_name
    from edge.console import console
    from export.to_onnx import float_bundle
    from trainer.checkpoint import load_checkpoint

    if engine not in (None, "fp16", "int8"):
        raise UserError(f"--engine must be fp16 or int8, not '{engine}'.")
    check_bundle_name(out)
    loaded = load_checkpoint(checkpoint)
    loaded = loaded.at_size(size) if size is not None else loaded
    folder = checkpoint if checkpoint.is_dir() else checkpoint.parent
    out = out or folder / "model.skyspot"
    origin, sources = loaded.header.origin, None
    if calibrate and frames:
        sources = open_sources(frames, None, loaded.header.spec.labels)
    elif calibrate:
        if origin is None or not (folder / origin.dataset).exists():
            raise UserError(
                "The run's dataset is not here. Give --frames to calibrate on, or --no-calibrate."
            )
        sources = open_sources(
            folder / origin.dataset, None, loaded.header.spec.labels, origin.val_clips
        )

    bundle = float_bundle(loaded)
    if sources:
        bundle = add_int8(bundle, sources, Settings())
        describe(bundle)
    bundle.save(out)
    console.print(f"Saved {out}, which runs in {'INT8' if bundle.has_int8 else 'float'}.")
    if engine:
        build(out, engine)


def build(
    model: Model = None,
    precision: PrecisionOption = None,
    frame: Annotated[
        list[str] | None,
        Option(help=f"The camera's WIDTHxHEIGHT ({DEFAULT_FRAME}). Repeat for more."),
    ] = None,
    tta: Tta = None,
    workspace: Annotated[int, Option(min=16, help="The builder's scratch memory, in MiB.")] = 1024,
    top_k: Annotated[bool, Option(help="Choose the best cells on the GPU.")] = True,
    force: Annotated[
        bool, Option("--force", help="Build even if the engine is up to date.")
    ] = False,
    profile: Annotated[
        str | None,
        Option(help="Take the models, precision, frame size and views from this flight profile."),
    ] = None,
) -> None:
    """Build this machine's TensorRT engine. Returns at once if there is nothing to do."""
    from edge.bundle import load_bundle
    from edge.console import console
    from edge.profile import load_profile
    from edge.tensorrt.libraries import is_jetson, tensorrt_is_usable
    from export.engine.shapes import frame_shape

    settings = load_profile(profile, {})
    wanted = settings.detector
    shapes = [parse_shape(each) for each in frame or ()] or [frame_shape(settings.camera)]
    named = [model] if model else wanted.model
    models = named if isinstance(named, tuple | list) else [named]
    bundles = [load_bundle(each) for each in models or [None]]
    if precision is None and wanted.backend == "openvino":
        console.print("Nothing to build: the profile runs on the CPU, which needs no engine.")
        return
    is_demanded = precision is not None or wanted.backend == "tensorrt"
    if not (is_demanded or is_jetson() or tensorrt_is_usable()):
        console.print(
            "Nothing to build: this machine has no TensorRT, and the CPU needs no engine."
        )
        return
    from export.engine.build import BuildOptions, build_engines

    options = BuildOptions(workspace, top_k, force, tta or wanted.tta)
    for bundle in bundles:
        chosen = bundle.choose_precision(precision or wanted.precision, "fp16")
        build_engines(bundle, chosen, shapes, options)


def parse_shape(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*([1-9]\d*)\s*[xX×]\s*([1-9]\d*)\s*", text)):
        raise UserError(f"A size must be WIDTHxHEIGHT, such as {DEFAULT_FRAME}, not '{text}'.")
    return int(found[2]), int(found[1])
