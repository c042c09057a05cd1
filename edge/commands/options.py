"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

MODEL_HELP = "A .skyspot bundle, 'shipped' (the default) or the slower 'lean' or 'mobilenetv4'."
Model = Annotated[Path | None, Option(help=MODEL_HELP)]
PrecisionOption = Annotated[
    str | None,
    Option(help="fp32, fp16, bf16 or int8. Default: int8, if it passed the gate and is fast here."),
]
BackendOption = Annotated[str | None, Option(help="auto, tensorrt or openvino.")]
MinScore = Annotated[
    float | None, Option(help="From 0 to 1. Default: the model's working threshold.")
]
Duration = Annotated[float | None, Option(min=0, help="Stop after this many seconds.")]
AsJson = Annotated[
    bool, Option("--json", help="Print one JSON object, and nothing else on stdout.")
]
NoBrowser = Annotated[bool, Option("--no-browser", help="Do not open the map in a browser.")]

VOTING = "Voting"
Models = Annotated[
    list[str] | None,
    Option("--model", help=f"{MODEL_HELP} Repeat for an ensemble."),
]
Tta = Annotated[
    str | None,
    Option(
        help="Views that vote: light, flip, colour, tiles, or names with commas.",
        rich_help_panel=VOTING,
    ),
]
Vote = Annotated[
    str | None,
    Option(
        help="Between views: affirmative (the default), consensus or unanimous.",
        rich_help_panel=VOTING,
    ),
]
ModelVote = Annotated[str | None, Option(help="The same, between models.", rich_help_panel=VOTING)]
OverTime = Annotated[
    int | None,
    Option(help="Give each frame one view, and let this many frames vote.", rich_help_panel=VOTING),
]

Record = Annotated[str | None, Option(help="Write a flight log into this folder.")]


def detector_options(
    *,
    model: list[str] | None = None,
    backend: str | None = None,
    precision: str | None = None,
    min_score: float | None = None,
    tta: str | None = None,
    vote: str | None = None,
    model_vote: str | None = None,
    over_time: int | None = None,
) -> dict[str, Any]:
    """Keywords for `Detector`: the options that were given."""
    options = {
        "model": model or None,
        "backend": backend,
        "precision": precision,
        "min_score": min_score,
        "tta": tta,
        "vote": vote,
        "model_vote": model_vote,
        "over_time": over_time,
    }
    return {name: value for name, value in options.items() if value is not None}
