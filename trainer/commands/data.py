"""`skyspot data`: check, convert, pack and from-log."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from edge.commands.options import AsJson
from edge.commands.report import Log
from edge.errors import UserError, suggest

if TYPE_CHECKING:
    from trainer.data.dataset import Dataset

app = Typer(help="Check and convert datasets.", no_args_is_help=True)

DatasetPath = Annotated[Path, Argument(help="A VisDrone, COCO, YOLO, VOC or AU-AIR dataset.")]
NewFolder = Annotated[Path, Argument(help="A new folder, outside the dataset.")]


@app.command()
def check(
    dataset: DatasetPath,
    size: Annotated[
        int, Option(min=32, help="The input's long side, for the object sizes.")
    ] = 1280,
    as_json: AsJson = False,
) -> None:
    """Report problems, class counts and object sizes."""
    from edge.console import print_table
    from trainer.data.audit import summarise, without_broken_images
    from trainer.data.load import load_dataset

    data = without_broken_images(load_dataset(dataset))
    summary = summarise(data, size)
    if as_json:
        print(json.dumps(summary))
        return
    print(
        f"{data.format}: {summary['images']} images, {summary['boxes']} boxes (at most "
        f"{summary['most_boxes_in_an_image']} in one image), "
        f"{summary['ignored_regions']} ignored regions.\n"
    )
    tables = {
        "splits": ("Splits", "split", "images"),
        "classes": ("Classes", "class", "boxes"),
        "object_sizes": (f"Object sizes at an input of {size} px", "pixels", "boxes"),
    }
    for key, (title, *headings) in tables.items():
        print_table(
            title, [headings, *([name, str(count)] for name, count in summary[key].items())]
        )
    print(
        f"{len(data.problems)} problems" + (", each of which is skipped:" if data.problems else ".")
    )
    for problem in data.problems:
        print(problem)


@app.command()
def convert(
    dataset: DatasetPath,
    out: NewFolder,
    to: Annotated[str, Option(help="coco, yolo or visdrone.")],
) -> None:
    """Write a dataset in another format, with a validation split. The input is not touched."""
    from edge.console import console
    from trainer.data import convert as writers

    _check_format(to)
    data = _ready_to_write(dataset, out)
    writers.convert(data, to.lower(), out)
    regions = sum(len(sample.ignored) + len(sample.others) for sample in data.samples)
    if regions and to.lower() == "yolo":
        console.print(
            f"YOLO's format cannot hold ignored regions, so {regions} are left out.", style="yellow"
        )
    console.print(f"Wrote {len(data.samples)} images to {out}")


@app.command()
def pack(
    dataset: DatasetPath,
    out: NewFolder,
    long_side: Annotated[
        int, Option(min=64, max=16383, help="Larger images shrink to this.")
    ] = 1360,
    quality: Annotated[int, Option(min=1, max=100, help="WebP quality.")] = 65,
    shard_mib: Annotated[float, Option(min=0.01, help="The most that one shard holds.")] = 45,
) -> None:
    """Write a compact copy as tar shards, to carry to a training machine."""
    from edge.console import console
    from trainer.data import pack as packing

    count = packing.pack(
        _ready_to_write(dataset, out), out, long_side, quality, int(shard_mib * 2**20)
    )
    console.print(f"Wrote {count} shards to {out}. Unpack them into one folder with tar -xf.")


@app.command()
def from_log(
    log: Log,
    out: Annotated[Path, Argument(help="A new folder.")],
    to: Annotated[str, Option(help="coco, yolo or visdrone.")] = "coco",
    every: Annotated[
        float, Option(min=0, help="Seconds between frames, since neighbours are near copies.")
    ] = 1,
    min_score: Annotated[
        float, Option(min=0, max=1, help="Leave out boxes below this. Default: keep all logged.")
    ] = 0,
) -> None:
    """Write a flight's logged frames as a model-labelled dataset, to correct and train on."""
    from edge.console import console
    from edge.recording.logs import find_logs
    from trainer.data import convert as writers
    from trainer.data.flight_frames import TERMS, read_flights

    _check_format(to)
    logs = find_logs(log)
    out.parent.mkdir(parents=True, exist_ok=True)
    # Beside the dataset, since frames may not fit in the system's temporary folder.
    with tempfile.TemporaryDirectory(prefix=".frames-", dir=out.parent) as scratch:
        data = read_flights(logs, Path(scratch), every, min_score)
        writers.convert(data, to.lower(), out)
    boxes = sum(len(each.boxes) for each in data.samples)
    console.print(f"Wrote {len(data.samples)} images with {boxes} boxes to {out}. {TERMS}")


def _check_format(name: str) -> None:
    from trainer.data.convert import WRITERS

    if name.lower() not in WRITERS:
        raise UserError(f"Cannot write the format '{name}'. {suggest(name, WRITERS)}")


def _ready_to_write(path: Path, out: Path) -> "Dataset":
    """The sound part of the dataset, with a validation split."""
    from trainer.data.audit import warn_of_problems, without_broken_images
    from trainer.data.dataset import UNSPLIT
    from trainer.data.load import load_dataset
    from trainer.data.split import training_splits

    if out.resolve().is_relative_to(path.resolve()):
        raise UserError(f"{out} is inside the dataset. Choose a folder outside it.")
    data = without_broken_images(load_dataset(path))
    warn_of_problems(data)
    if not {"train", UNSPLIT} & set(data.splits):
        return data
    train, val = training_splits(data)
    others = {name: split for name, split in data.splits.items() if name != UNSPLIT}
    return replace(data, splits=others | {"train": train, "val": val})
