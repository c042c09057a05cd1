"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Model = Annotated[Path | None, Option(help="A .skyspot bundle. Default: the shipped model.")]
PrecisionOption = Annotated[str | None, Option(help="fp32, fp16 or int8. Default: int8, if it passed the gate.")]
BackendOption = Annotated[str | None, Option(help="auto, tensorrt or openvino.")]
MinScore = Annotated[float | None, Option(help="From 0 to 1. Default: the model's working threshold.")]
Duration = Annotated[float | None, Option(min=0, help="Stop after this many seconds.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else on stdout.")]
NoBrowser = Annotated[bool, Option("--no-browser", help="Stay in the terminal, which is so far the only view.")]
