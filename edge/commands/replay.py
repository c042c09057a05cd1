"""`skyspot replay`."""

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
    OverTime,
    PrecisionOption,
    Tta,
    Vote,
    detector_options,
)
from edge.commands.report import Log


def replay(
    log: Log,
    detect: Annotated[
        bool,
        Option(
            "--detect", help="Run the detector on the logged frames. Any model option implies it."
        ),
    ] = False,
    out: Annotated[
        list[Path] | None,
        Option(help="Save the objects as .jsonl, .csv, .geojson, .kml or .gpx. May be repeated."),
    ] = None,
    record: Annotated[
        Path | None, Option(help="Log the replay into this folder, for `skyspot report`.")
    ] = None,
    hfov: Annotated[
        float | None, Option(min=1, max=170, help="Locate with this field of view, in degrees.")
    ] = None,
    elevation: Annotated[
        str | None, Option(help="Locate with this SRTM .hgt tile or GeoTIFF.")
    ] = None,
    model: Models = None,
    min_score: MinScore = None,
    precision: PrecisionOption = None,
    backend: BackendOption = None,
    tta: Tta = None,
    vote: Vote = None,
    model_vote: ModelVote = None,
    over_time: OverTime = None,
    as_json: AsJson = False,
) -> None:
    """Run a recorded flight through the pipeline again, as it was or with another model."""
    from edge.console import console, print_table
    from edge.errors import UserError
    from edge.ground.formats import FORMATS
    from edge.recording.logs import find_logs, for_each_log
    from edge.recording.outputs import check_suffix, documents_of, save
    from edge.recording.rerun import class_counts, rerun
    from edge.recording.summary import objects_of

    changes = detector_options(
        model=model,
        backend=backend,
        precision=precision,
        min_score=min_score,
        tta=tta,
        vote=vote,
        model_vote=model_vote,
        over_time=over_time,
    )
    logs, files = find_logs(log), [check_suffix(each, list(FORMATS)) for each in out or ()]
    if record and record.resolve() == logs[0].parent.resolve():
        raise UserError("A replay would pass for a flight there. Give --record another folder.")
    settings = {("camera", "hfov"): hfov, ("geo", "elevation"): elevation}
    detecting = changes if detect or changes else None
    results = for_each_log(logs, lambda path: rerun(path, settings, detecting, record))
    if files:
        save(
            files, documents_of([each.report for each in objects_of([r.replayed for r in results])])
        )
    flown, replayed = (
        class_counts([getattr(each, name) for each in results]) for name in ("flown", "replayed")
    )
    for each in results:
        console.print(str(each))
    if as_json:
        totals = {
            "frames": sum(each.replayed.frames for each in results),
            "identical": all(each.is_identical for each in results),
            "objects": replayed.total(),
            "classes": replayed,
            "flown_classes": flown,
        }
        print(json.dumps(totals | {"flights": [each.figures() for each in results]}))
    elif flown or replayed:
        rows = [
            [name, str(flown[name]), str(replayed[name])]
            for name, _ in (flown + replayed).most_common()
        ]
        print_table("Objects", [["class", "flight", "replay"], *rows])
