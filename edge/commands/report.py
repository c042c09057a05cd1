"""`skyspot report`."""

import json
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.commands.options import AsJson

Log = Annotated[Path, Argument(help="A flight's .mcap, or the folder that --record wrote.")]


def report(
    log: Log,
    out: Annotated[
        list[Path] | None,
        Option(
            help="A folder for all files, or one .html, .geojson, .csv, .kml, .gpx or .jsonl. "
            "May be repeated. Default: a new folder by the log."
        ),
    ] = None,
    tiles: Annotated[
        Path | None, Option(help="Put the flight's part of this .mbtiles map in the page.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a flight's page, with its map, objects, timeline and faults, and the ground's files."""
    from edge.console import console, with_progress
    from edge.ground.tiles import Tiles
    from edge.recording.figures import overview
    from edge.recording.logs import find_logs, for_each_log
    from edge.recording.outputs import PAGE, documents_of, report_files, save
    from edge.recording.report_page import render_page
    from edge.recording.summary import FlightSummary, objects_of

    logs, files = find_logs(log), report_files(log.expanduser(), out or [])
    with ExitStack() as stack:
        offline_map = stack.enter_context(closing(Tiles(tiles))) if tiles else None
        flights = for_each_log(with_progress(logs, "Reading flights"), FlightSummary.of)
        objects = objects_of(flights)
        reports = [each.report for each in objects]
        figures, documents = overview(flights, reports), documents_of(reports)
        page = render_page(flights, objects, figures, documents, offline_map)
    save(files, documents | {PAGE: page})
    for flight in figures["flights"]:
        text = "{file}: {frames} frames in {seconds:.0f} s. Faults: {faults}.".format(**flight)
        console.print(text, *flight["cautions"])
    console.print(f"{len(reports)} objects, {figures['located']} with a position. Wrote:")
    console.print(*files, sep="\n")
    if as_json:
        print(json.dumps(figures | {"files": list(map(str, files))}))
