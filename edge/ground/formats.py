"""Reports as text, in each format that can be saved."""

import csv
import io
import json
from collections.abc import Callable, Iterable
from dataclasses import fields
from datetime import datetime, timezone
from typing import NamedTuple
from xml.sax.saxutils import escape

from edge.ground.report import Report

XML = '<?xml version="1.0" encoding="UTF-8"?>\n'


class Format(NamedTuple):
    media_type: str
    row: Callable[[Report], str]
    header: str = ""
    footer: str = ""
    separator: str = ""

    def document(self, reports: Iterable[Report], earlier_rows: str = "") -> bytes:
        rows = filter(None, [earlier_rows, *map(self.row, reports)])
        return (self.header + self.separator.join(rows) + self.footer).encode()


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def _readable(report: Report) -> dict[str, object]:
    return vars(report) | {"time": _iso(report.time), "first_seen": _iso(report.first_seen)}


def _csv_row(report: Report) -> str:
    # A spreadsheet would run a cell that starts like a formula.
    guard = "'" * report.label.lstrip().startswith(tuple("=+-@"))
    stream = io.StringIO()
    values = _readable(report) | {"label": guard + report.label}
    csv.writer(stream, lineterminator="\n").writerow(values.values())
    return stream.getvalue()


def _feature(report: Report) -> str:
    point = {"type": "Point", "coordinates": [report.lon, report.lat]}
    geometry = None if report.lat is None else point
    feature = {"type": "Feature", "geometry": geometry, "properties": _readable(report)}
    return "\n" + json.dumps(feature)


def _for_walking_to(template: str) -> Callable[[Report], str]:
    """KML and GPX guide people to a spot, so they leave out the dismissed and the unlocated."""

    def row(report: Report) -> str:
        if report.lat is None or report.verdict == "dismissed":
            return ""
        # Viewers show a name as HTML, even after XML has unescaped it.
        label = report.label.replace("<", "‹").replace(">", "›")
        return template.format(
            name=escape(f"{label} {report.track}"),
            about=f"Within {report.error_m:g} m, score {report.score:.2f}, seen since "
            f"{_iso(report.first_seen)}, {report.verdict or 'not reviewed'}",
            time=_iso(report.time),
            lat=f"{report.lat:.6f}",
            lon=f"{report.lon:.6f}",
        )

    return row


FORMATS = {
    ".jsonl": Format("application/jsonl", lambda report: json.dumps(vars(report)) + "\n"),
    ".csv": Format("text/csv", _csv_row, ",".join(each.name for each in fields(Report)) + "\n"),
    ".geojson": Format(
        "application/geo+json",
        _feature,
        '{"type": "FeatureCollection", "features": [',
        "\n]}\n",
        ",",
    ),
    ".kml": Format(
        "application/vnd.google-earth.kml+xml",
        _for_walking_to(
            "<Placemark><name>{name}</name><description>{about}</description>"
            "<TimeStamp><when>{time}</when></TimeStamp>"
            "<Point><coordinates>{lon},{lat}</coordinates></Point></Placemark>\n"
        ),
        XML + '<kml xmlns="http://www.opengis.net/kml/2.2"><Document>\n',
        "</Document></kml>\n",
    ),
    ".gpx": Format(
        "application/gpx+xml",
        _for_walking_to(
            '<wpt lat="{lat}" lon="{lon}"><time>{time}</time><name>{name}</name>'
            "<desc>{about}</desc></wpt>\n"
        ),
        XML + '<gpx version="1.1" creator="Skyspot" xmlns="http://www.topografix.com/GPX/1/1">\n',
        "</gpx>\n",
    ),
}
