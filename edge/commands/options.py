"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

Model = Annotated[Path | None, Option(help="A .skyspot bundle. Default: the shipped model.")]
PrecisionOption = Annotated[
    str | None, Option(help="fp32, fp16 or int8. Default: int8, if it passed the gate.")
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
    Option(
        "--model", help="A .skyspot bundle, or 'shipped' (the default). Repeat for an ensemble."
    ),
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

DETECTOR_OPTIONS = (
    "model",
    "backend",
    "precision",
    "min_score",
    "tta",
    "vote",
    "model_vote",
    "over_time",
)


def detector_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that were given, and that `Detector` takes."""
    return {
        name: arguments[name] for name in DETECTOR_OPTIONS if arguments.get(name) not in (None, [])
    }
