"""Saving reports. The file is valid after every write, and earlier flights in it are kept."""

import csv
import io
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

from edge.errors import UserError
from edge.ground.receiver import Report
from edge.ground.view import printable


class Layout(NamedTuple):
    row: Callable[[Report], str]
    header: str = ""
    footer: str = ""
    separator: str = ""


def _iso_time(report: Report) -> str:
    return datetime.fromtimestamp(report.time, timezone.utc).isoformat(timespec="milliseconds")


def _csv_row(report: Report) -> str:
    label = printable(report.label)
    # A spreadsheet would run a cell that starts like a formula.
    values = asdict(report) | {
        "time": _iso_time(report),
        "label": f"'{label}" if label.lstrip().startswith(tuple("=+-@")) else label,
    }
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerow([*list(values.values())[:-1], *report.box])
    return stream.getvalue()


def _feature(report: Report) -> str:
    point = (
        None if report.lat is None else {"type": "Point", "coordinates": [report.lon, report.lat]}
    )
    return "\n" + json.dumps({"type": "Feature", "geometry": point, "properties": asdict(report)})


def _placemark(report: Report) -> str:
    point = (
        ""
        if report.lat is None
        else f"<Point><coordinates>{report.lon},{report.lat}</coordinates></Point>"
    )
    name = f"<name>{escape(printable(report.label))} {report.score:.2f}</name>"
    return f"<Placemark>{name}<TimeStamp><when>{_iso_time(report)}</when></TimeStamp>{point}</Placemark>\n"


LAYOUTS = {
    ".jsonl": Layout(lambda report: json.dumps(asdict(report)) + "\n"),
    ".csv": Layout(
        _csv_row, ",".join(each.name for each in fields(Report)[:-1]) + ",left,top,right,bottom\n"
    ),
    ".geojson": Layout(_feature, '{"type": "FeatureCollection", "features": [', "\n]}\n", ","),
    ".kml": Layout(
        _placemark,
        '<?xml version="1.0" encoding="UTF-8"?>\n<kml xmlns="http://www.opengis.net/kml/2.2"><Document>\n',
        "</Document></kml>\n",
    ),
}


class ReportFile:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in LAYOUTS:
            raise UserError(f"--out must end in one of {', '.join(LAYOUTS)}, not '{path.name}'.")
        self._layout = LAYOUTS[path.suffix.lower()]
        header, self._footer = self._layout.header.encode(), self._layout.footer.encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._file = path.open("r+b", buffering=0)
        size = path.stat().st_size or self._file.write(header + self._footer)
        self._end, self._has_rows = size - len(self._footer), size > len(header + self._footer)
        ending = self._footer or (b"\n" if size else b"")
        self._file.seek(0)
        start = self._file.read(len(header))
        self._file.seek(max(size - len(ending), 0))
        if start != header or self._file.read() != ending:
            self._file.close()
            raise UserError(
                f"{path} exists, and is not as `skyspot ground` left it. Choose another --out."
            )

    def write(self, reports: Sequence[Report]) -> None:
        layout = self._layout
        text = (
            layout.separator * self._has_rows + layout.separator.join(map(layout.row, reports))
        ).encode()
        self._file.seek(self._end)
        try:
            if self._file.write(text + self._footer) != len(text + self._footer):
                raise UserError(f"The disk is full. {self._file.name} holds all reports until now.")
        except (OSError, UserError):
            self._file.seek(self._end)
            self._file.write(self._footer)
            self._file.truncate()
            raise
        self._end, self._has_rows = self._end + len(text), True

    def close(self) -> None:
        os.fsync(self._file.fileno())
        self._file.close()
