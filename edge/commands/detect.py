"""`skyspot detect`."""

import json
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
)
from edge.errors import UserError

if TYPE_CHECKING:
    from edge.arrays import Frame
    from edge.detections import Detections


def detect(
    inputs: Annotated[list[Path], Argument(help="Images, folders and videos.")],
    out: Annotated[Path | None, Option(help="A .jsonl file. Default: stdout.")] = None,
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
    from edge.footage import file_frames, list_footage

    if out and out.suffix.lower() != ".jsonl":
        raise UserError(f"--out must name a .jsonl file, such as {out.with_suffix('.jsonl').name}.")
    files = [file for each in inputs for file in list_footage(each)]
    origins: deque[tuple[Path, int]] = deque()
    failures: list[str] = []

    def frames() -> Iterator["Frame"]:
        for file in with_progress(files, "Detecting") if out else files:
            try:
                for number, frame in enumerate(file_frames(file)):
                    origins.append((file, number))
                    yield frame
            except UserError as error:  # one bad file must not cost the results of the others
                failures.append(str(error))

    count = objects = full = 0
    with ExitStack() as stack:
        detector = Detector(
            model, backend=backend or "auto", precision=precision, min_score=min_score
        )
        stack.enter_context(detector)
        lines = (
            stack.enter_context(stack.enter_context(atomic_path(out)).open("w"))
            if out
            else sys.stdout
        )
        for found in detector.stream(frames()):
            file, number = origins.popleft()
            print(
                json.dumps(
                    {
                        "source": str(file),
                        "frame": number,
                        "detections": _rows(found, detector.labels),
                    }
                ),
                file=lines,
            )
            count, objects, full = (
                count + 1,
                objects + len(found),
                full + (len(found) >= MAX_DETECTIONS),
            )
        if not count:
            raise UserError(failures[0])
    capped = f" {full} frames reached the cap of {MAX_DETECTIONS}." if full else ""
    console.print(f"{objects} detections in {count} frames, with {detector}.{capped}")
    if failures:
        raise UserError(
            f"{len(failures)} of {len(files)} files were skipped. " + " ".join(failures[:10])
        )


def _rows(found: "Detections", labels: Sequence[str]) -> list[dict[str, Any]]:
    columns = (
        found.class_ids,
        found.scores.astype(float).round(4),
        found.xyxy.astype(float).round(1),
    )
    return [
        {"label": labels[class_id], "score": score, "xyxy": xyxy}
        for class_id, score, xyxy in zip(*(each.tolist() for each in columns), strict=True)
    ]
