"""`skyspot import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.errors import UserError
from export.commands import parse_shape


def import_model(
    model: Annotated[
        str, Argument(help="An Ultralytics .onnx file, torchvision:NAME, or hf:NAME_OR_FOLDER.")
    ],
    out: Annotated[Path | None, Option(help="Default: the model's name, with .skyspot.")] = None,
    classes: Annotated[
        str | None, Option(help="Map to visdrone, auair, a list of names, or by a YAML file.")
    ] = None,
    labels: Annotated[
        str | None, Option(help="The model's own classes in order, if it does not name them.")
    ] = None,
    weights: Annotated[
        Path | None, Option(help="torchvision: a state dict. Default: download COCO's.")
    ] = None,
    size: Annotated[
        str | None, Option(help="The input's WIDTHxHEIGHT, where the model leaves it open.")
    ] = None,
) -> None:
    """Make a bundle of a detector trained elsewhere, so that it can vote, calibrate and fly."""
    from edge.bundle import check_bundle_name
    from edge.console import console
    from export.importers.classes import class_map, read_names
    from export.importers.wrap import wrap

    check_bundle_name(out)
    family, _, name = model.partition(":")
    shape, names = parse_shape(size) if size else None, read_names(labels) if labels else None
    if shape and not 64 <= max(shape) <= 8192:
        raise UserError(f"--size {size}: the long side must be from 64 to 8192.")
    is_onnx = model.lower().endswith(".onnx")
    if not is_onnx and family not in ("torchvision", "hf"):
        raise UserError(
            f"Cannot import '{model}'. Give an .onnx file (for a .pt, "
            "first run `yolo export format=onnx "
            "opset=17`), torchvision:NAME or hf:NAME."
        )
    target = out or Path(f"{Path(model).stem if is_onnx else Path(name).name}.skyspot")
    if out is None and target.exists():
        raise UserError(f"{target} exists. Name it with --out to replace it.")
    if is_onnx:
        from export.importers.yolo_onnx import read_yolo

        foreign = read_yolo(Path(model), names, shape)
    else:
        from export.importers.torch_models import read_hugging_face, read_torchvision

        foreign = (
            read_hugging_face(name, names, shape)
            if family == "hf"
            else read_torchvision(name, weights, names, shape)
        )
    bundle = wrap(foreign, class_map(foreign.labels, classes))
    bundle.save(target)
    height, width = foreign.shape
    console.print(
        f"Saved {target}: {width}×{height}, {len(bundle.manifest.labels)} classes. "
        "`skyspot calibrate` adds INT8."
    )
