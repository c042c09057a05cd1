"""`skyspot eval`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from edge.commands.options import (
    AsJson,
    BackendOption,
    MinScore,
    Models,
    ModelVote,
    PrecisionOption,
    Tta,
    Vote,
    detector_options,
)
from edge.errors import UserError, suggest
from trainer.commands.data import DatasetPath

FILE_THRESHOLD = 0.3  # detection files name no working threshold


def evaluate(
    dataset: DatasetPath,
    model: Models = None,
    detections: Annotated[
        Path | None, Option(help="Score these VisDrone result files instead.")
    ] = None,
    precision: PrecisionOption = None,
    backend: BackendOption = None,
    tta: Tta = None,
    vote: Vote = None,
    model_vote: ModelVote = None,
    split: Annotated[
        str | None, Option(help="Default: val, or all images if there is none.")
    ] = None,
    clip: Annotated[list[str] | None, Option(help="Only this clip. Repeat for more.")] = None,
    classes: Annotated[str | None, Option(help="Only these classes, separated by commas.")] = None,
    min_score: MinScore = None,
    report: Annotated[Path | None, Option(help="Also write a self-contained HTML report.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model by the official VisDrone, COCO and AU-AIR protocols."""
    from edge.console import console, print_table
    from edge.detector import Detector
    from edge.files import write_atomically
    from edge.labels import map_labels
    from trainer.data.load import load_for_scoring
    from trainer.evaluation.detection_files import read_detections
    from trainer.evaluation.evaluation import Evaluation, evaluate_detector, figure_tables

    options = detector_options(
        model=model,
        backend=backend,
        precision=precision,
        min_score=min_score,
        tta=tta,
        vote=vote,
        model_vote=model_vote,
    )
    if model and detections:
        raise UserError("Give --model or --detections, not both.")
    samples, labels = load_for_scoring(dataset, split, clip or (), decode=not detections)
    names = [name.strip() for name in (classes or "").split(",") if name.strip()]
    chosen = map_labels(names, labels)
    if -1 in chosen:
        unknown = names[chosen.index(-1)]
        raise UserError(f"The dataset has no class '{unknown}'. {suggest(unknown, labels)}")

    if detections:
        found, subject = read_detections(detections, samples, len(labels)), detections.name
        evaluation = Evaluation(
            samples, found, labels, FILE_THRESHOLD if min_score is None else min_score
        )
    else:
        with Detector(**options) as detector:
            evaluation = evaluate_detector(detector, samples, labels, detector.min_score)
            names = [Path(each).name for each in model or ["The shipped model"]]
            subject = (
                f"{' and '.join(names)} ({detector}, {detector.bundle.manifest.input.long_side} px)"
            )
    evaluation = evaluation.of_classes(chosen) if chosen else evaluation
    title = f"{subject} on {dataset.resolve().name}"
    console.print(f"{title}: {len(samples)} images.")
    if as_json:
        print(json.dumps(evaluation.figures))
    else:
        for heading, rows in figure_tables(evaluation.figures).items():
            print_table(heading, rows)
    if report:
        from trainer.evaluation.report import render_report

        write_atomically(report, render_report(evaluation, title).encode())
        console.print(f"Saved {report}")
