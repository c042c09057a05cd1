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
    from edge.inference.decode import EVALUATION_SCORE
    from edge.labels import map_labels
    from trainer.data.audit import warn_of_problems, without_broken_images
    from trainer.data.dataset import UNSPLIT, Dataset
    from trainer.data.load import load_dataset
    from trainer.data.split import evaluation_split, of_clips
    from trainer.evaluation.detection_files import read_detections
    from trainer.evaluation.evaluation import Evaluation, detect_samples, figure_tables

    if model and detections:
        raise UserError("Give --model or --detections, not both.")
    data = load_dataset(dataset)
    samples = of_clips(data.samples, clip) if clip else evaluation_split(data, split)
    data = Dataset(data.format, data.labels, {UNSPLIT: samples}, data.problems)
    data = data if detections else without_broken_images(data)
    warn_of_problems(data)
    samples, labels = data.samples, data.labels
    if not any(len(sample.boxes) for sample in samples):
        raise UserError(
            f"These images have no boxes to score against. Run `skyspot data check {dataset}`."
        )
    names = [name.strip() for name in (classes or "").split(",") if name.strip()]
    chosen = map_labels(names, labels)
    if -1 in chosen:
        unknown = names[chosen.index(-1)]
        raise UserError(f"The dataset has no class '{unknown}'. {suggest(unknown, labels)}")

    if detections:
        found, threshold, subject = (
            read_detections(detections, samples, len(labels)),
            FILE_THRESHOLD,
            detections.name,
        )
    else:
        with Detector(
            model, backend=backend or "auto", precision=precision, min_score=EVALUATION_SCORE
        ) as detector:
            found, threshold = (
                detect_samples(detector, samples, labels),
                detector.bundle.manifest.threshold,
            )
            subject = f"{model.name if model else 'The shipped model'} ({detector}, {detector.bundle.manifest.input.long_side} px)"
    if chosen:
        kept = sorted(set(chosen))
        mapping = [kept.index(each) if each in kept else -1 for each in range(len(labels))]
        samples, found = (
            [each.relabelled(mapping) for each in samples],
            [each.relabelled(mapping) for each in found],
        )
        labels = tuple(labels[each] for each in kept)

    evaluation = Evaluation(samples, found, labels, threshold if min_score is None else min_score)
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
