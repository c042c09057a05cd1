"""`skyspot sweep`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from edge.commands.options import (
    AsJson,
    BackendOption,
    MinScore,
    Models,
    PrecisionOption,
    detector_options,
)
from edge.errors import UserError
from trainer.commands.data import DatasetPath

VIEW_SETS = ("none", "flip", "light", "colour", "tiles")


def sweep(
    dataset: DatasetPath,
    model: Models = None,
    views: Annotated[
        list[str] | None, Option("--tta", help="A set of views to try. Repeat for more.")
    ] = None,
    rules: Annotated[
        list[str] | None, Option("--vote", help="A rule to try. Default: all three.")
    ] = None,
    split: Annotated[
        str | None, Option(help="Default: val, or all images if there is none.")
    ] = None,
    images: Annotated[
        int | None, Option(min=1, help="Use only this many, spread over the split.")
    ] = None,
    plot: Annotated[Path, Option(help="The chart's PNG file.")] = Path("sweep.png"),
    min_score: MinScore = None,
    precision: PrecisionOption = None,
    backend: BackendOption = None,
    as_json: AsJson = False,
) -> None:
    """Try views, rules and models on a validation set, and show AP against milliseconds."""
    from edge.console import console, print_table, with_progress
    from edge.detector import Detector
    from edge.files import write_atomically
    from edge.voting.vote import RULES, check_rule
    from trainer.data.load import load_for_scoring
    from trainer.evaluation import sweep as sweeping

    options = detector_options(
        model=model, backend=backend, precision=precision, min_score=min_score
    )
    if plot.suffix.lower() != ".png":
        raise UserError(f"--plot must name a .png file, such as {plot.with_suffix('.png').name}.")
    names, view_sets = [Path(each).stem for each in model or ["shipped"]], views or list(VIEW_SETS)
    trials = sweeping.trials(len(names), view_sets, list(map(check_rule, rules or RULES)))
    samples, labels = load_for_scoring(dataset, split)
    count = min(images or len(samples), len(samples))
    samples = [samples[index * len(samples) // count] for index in range(count)]
    with Detector(**options, tta=view_sets) as detector:
        runs = sweeping.Sweep(detector, samples, labels)
        results: list[dict[str, Any]] = [
            asdict(trial)
            | {"models": " + ".join(names[each] for each in trial.models)}
            | runs.result(trial)
            for trial in with_progress(trials, "Scoring")
        ]
    write_atomically(plot, sweeping.plot(results))
    console.print(f"Saved {plot}")
    if as_json:
        print(json.dumps({"trials": results}))
        return
    rows = [
        [
            "models",
            "views",
            "vote",
            "model vote",
            "ms",
            "COCO AP",
            "VisDrone AP",
            "mAP50",
            "precision",
            "recall",
        ]
    ]
    for result in results:
        point = result["working_point"]
        figures = (
            result["ms"],
            result["coco"]["AP"],
            result["visdrone"]["AP"],
            result["auair"]["mAP"],
            point["precision"],
            point["recall"],
        )
        rows.append(
            [
                result["models"],
                result["views"],
                result["vote"],
                result["model_vote"],
                *(f"{value:.2f}" for value in figures),
            ]
        )
    print_table(
        f"{len(samples)} images; precision and recall at a score of {detector.min_score}", rows
    )
