"""`skyspot bench`."""

import json
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from edge.commands.options import MODEL_HELP, AsJson, BackendOption, MinScore
from edge.errors import UserError

if TYPE_CHECKING:
    from edge.bench.record import Measurement
    from edge.profile import Profile

COMPARE, OUTPUT = "Repeat these to compare", "Output"


def bench(
    profile: Annotated[
        str | None, Argument(help="A profile, for its camera and detector. Its link is not used.")
    ] = None,
    source: Annotated[
        str | None, Option(help="A video, a folder, a camera as in `run`, or sim (the default).")
    ] = None,
    duration: Annotated[float, Option(min=0.1, max=3600, help="Seconds for each variant.")] = 10,
    on: Annotated[
        str | None, Option(help="Run on this drone (user@host), with its own files and profile.")
    ] = None,
    backend: BackendOption = None,
    min_score: MinScore = None,
    model: Annotated[list[str] | None, Option(help=MODEL_HELP, rich_help_panel=COMPARE)] = None,
    precision: Annotated[
        list[str] | None, Option(help="fp32, fp16, bf16 or int8.", rich_help_panel=COMPARE)
    ] = None,
    size: Annotated[
        list[int] | None, Option(help="The input's long side.", rich_help_panel=COMPARE)
    ] = None,
    tta: Annotated[
        list[str] | None, Option(help="Views, or 'none'.", rich_help_panel=COMPARE)
    ] = None,
    layers: Annotated[
        bool, Option("--layers", help="Also list the slowest layers.", rich_help_panel=OUTPUT)
    ] = False,
    plot: Annotated[Path | None, Option(help="Write a .png chart.", rich_help_panel=OUTPUT)] = None,
    trace: Annotated[
        Path | None, Option(help="Write a .json trace for Perfetto.", rich_help_panel=OUTPUT)
    ] = None,
    budget_ms: Annotated[
        float | None,
        Option(help="Exit with 1 if the whole's p99 is over this.", rich_help_panel=OUTPUT),
    ] = None,
    as_json: AsJson = False,
    for_desktop: Annotated[bool, Option("--for-desktop", hidden=True)] = False,
) -> None:
    """Profile the real pipeline, stage by stage, from capture to the MAVLink bytes."""
    launched = time.monotonic() - time.process_time()  # so far it has done nothing but compute
    for flag, path, suffix in ("--plot", plot, ".png"), ("--trace", trace, ".json"):
        if path and path.suffix.lower() != suffix:
            raise UserError(f"{flag} must name a {suffix} file, such as bench{suffix}.")
    if budget_ms is not None and not budget_ms > 0:
        raise UserError(f"--budget-ms must be above 0, not {budget_ms:g}.")
    if on:
        single = {
            "source": source,
            "duration": duration,
            "backend": backend,
            "min-score": min_score,
        }
        repeated = {"model": model, "precision": precision, "size": size, "tta": tta}
        flags = [f"--{name}={value}" for name, value in single.items() if value is not None]
        flags += (
            f"--{name}={value}" for name, values in repeated.items() for value in values or ()
        )
        measurement = _measure_on(
            on, [*flags, *["--layers"] * layers, *(["--", profile] if profile else [])]
        )
    else:
        from edge.bench.measure import SIMULATOR, measure
        from edge.bench.neighbour import make_room
        from edge.bench.variants import variants

        with ExitStack() as stack:
            if make_room(stack):
                source = source or SIMULATOR
            settings = _settings(profile, source, backend, min_score)
            compared = variants(
                settings.detector, model or (), precision or (), size or (), tta or ()
            )
            measurement = measure(settings, compared, duration, layers, launched)
    if for_desktop:
        print(measurement.model_dump_json())
    else:
        _present(measurement, budget_ms, as_json, plot, trace)


def _settings(
    name: str | None, source: str | None, backend: str | None, min_score: float | None
) -> "Profile":
    from edge.bench.measure import SIMULATOR
    from edge.profile import load_profile
    from edge.ssh import flashed_profile

    flags = {
        ("camera", "source"): ("--source", source),
        ("detector", "backend"): ("--backend", backend),
        ("detector", "min_score"): ("--min-score", min_score),
    }
    profile = load_profile(name or flashed_profile(), flags)
    camera = profile.camera.model_copy(update={"source": profile.camera.source or SIMULATOR})
    return profile.model_copy(update={"camera": camera})


def _measure_on(drone: str, arguments: list[str]) -> "Measurement":
    from edge.bench.record import Measurement
    from edge.ssh import Target, run_skyspot

    status, output = run_skyspot(Target.parse(drone), ["bench", "--for-desktop", *arguments])
    if status:
        raise Exit(status)  # it has said why
    try:
        return Measurement.model_validate_json(output)
    except ValueError:
        raise UserError(
            f"{drone} has another release of Skyspot. Flash it with --install."
        ) from None


def _present(
    measurement: "Measurement",
    budget_ms: float | None,
    as_json: bool,
    chart: Path | None,
    trace_file: Path | None,
) -> None:
    from edge.bench.figures import summarise
    from edge.bench.tables import print_figures
    from edge.bench.trace import trace
    from edge.console import console
    from edge.files import write_atomically

    figures = summarise(measurement, budget_ms)
    if as_json:
        print(json.dumps(figures))
    else:
        print_figures(figures)
    if trace_file:
        write_atomically(trace_file, trace(measurement))
    if chart:
        from edge.bench.plot import plot

        write_atomically(chart, plot(measurement, budget_ms))
    if late := figures["over_budget"]:
        console.print(
            f"Over the budget of {budget_ms:g} ms at p99: {'; '.join(late)}.", style="red"
        )
        raise Exit(1)
