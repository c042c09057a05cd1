"""`skyspot detect`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.commands.options import (
    BackendOption,
    MinScore,
    Models,
    ModelVote,
    OverTime,
    PrecisionOption,
    Tta,
    Vote,
    detector_options,
)
from edge.errors import UserError


def detect(
    inputs: Annotated[list[Path], Argument(help="Images, folders and videos.")],
    out: Annotated[Path | None, Option(help="A .jsonl file. Default: stdout.")] = None,
    voc: Annotated[
        Path | None, Option(help="Also write Pascal VOC XML into this new folder.")
    ] = None,
    model: Models = None,
    min_score: MinScore = None,
    precision: PrecisionOption = None,
    backend: BackendOption = None,
    tta: Tta = None,
    vote: Vote = None,
    model_vote: ModelVote = None,
    over_time: OverTime = None,
) -> None:
    """Find objects in files, and write one line of JSON for each frame."""
    from edge.console import console, with_progress
    from edge.detections import MAX_DETECTIONS
    from edge.detector import Detector
    from edge.files import atomic_path
    from edge.footage import Footage, list_footage
    from edge.results import VocFolder, json_line

    options = detector_options(
        model=model,
        backend=backend,
        precision=precision,
        min_score=min_score,
        tta=tta,
        vote=vote,
        model_vote=model_vote,
        over_time=over_time,
    )
    if out and out.suffix.lower() != ".jsonl":
        raise UserError(f"--out must name a .jsonl file, such as {out.with_suffix('.jsonl').name}.")
    files = [file for each in inputs for file in list_footage(each)]
    counts: list[int] = []
    with ExitStack() as stack:
        detector, xml = stack.enter_context(Detector(**options)), voc and VocFolder(voc)
        lines = (
            stack.enter_context(stack.enter_context(atomic_path(out)).open("w"))
            if out
            else sys.stdout
        )
        footage = Footage(
            with_progress(files, "Detecting") if out else files, on_video=detector.forget
        )
        for found in detector.stream(footage):
            origin = footage.origins.popleft()
            print(json_line(origin, found, detector.labels, detector.voter_names), file=lines)
            if xml:
                xml.write(origin, found, detector.labels)
            counts.append(len(found))
        if not counts:
            raise UserError(footage.failures[0])
    full = counts.count(MAX_DETECTIONS)
    capped = f" {full} frames reached the cap of {MAX_DETECTIONS}." if full else ""
    console.print(f"{sum(counts)} detections in {len(counts)} frames, with {detector}.{capped}")
    if failures := footage.failures:
        raise UserError(
            f"{len(failures)} of {len(files)} files were skipped. {' '.join(failures[:10])}"
        )
