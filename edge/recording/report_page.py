"""The report: one HTML file that holds its scripts, pictures and data."""

import base64
import gzip
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from edge.ground.site import FILES
from edge.ground.tiles import Tiles
from edge.recording.figures import timeline, trail
from edge.recording.report_tiles import tiles_around
from edge.recording.summary import FlightSummary, Found

PAGE = Path(__file__).with_name("page")
MARK = b'<meta name="generator" content="Skyspot report">'
GROUND_MODULES, OWN_MODULES = ("words", "map", "filters"), ("timeline", "tables", "report")
# It can run only its own scripts, and ask only for the map tiles that its reader switches on.
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; "
    "img-src data: https://tile.openstreetmap.org; script-src"
)


def render_page(
    flights: Sequence[FlightSummary],
    objects: Sequence[Found],
    figures: Mapping[str, Any],
    documents: Mapping[str, bytes],
    tiles: Tiles | None = None,
) -> bytes:
    """`documents` are the ground's files, by suffix, which the page offers to save."""
    places = [place for each in flights for _, place in each.path]
    places += [(r.lat, r.lon) for r, *_ in objects if r.lat is not None and r.lon is not None]
    data = {
        "figures": figures,
        "timelines": [timeline(each) for each in flights],
        "trails": [trail(each, number) for number, each in enumerate(flights)],
        "objects": [
            vars(report) | {"picture": _base64(jpeg), "flight": flight}
            for report, jpeg, flight in objects
        ],
        "documents": {
            suffix: _base64(gzip.compress(text, 1, mtime=0)) for suffix, text in documents.items()
        },
        "tiles": tiles_around(tiles, places) if tiles and places else None,
    }
    modules = [FILES[f"/{name}.js"] for name in GROUND_MODULES]
    modules += [PAGE / f"{name}.js" for name in OWN_MODULES]
    scripts = {
        "leaflet": re.sub(r"//# sourceMappingURL.*", "", _text(FILES["/leaflet.js"])),
        # A page that is opened as a file cannot import, so the modules become one.
        "modules": re.sub(r"^(import .*|export )", "", "\n".join(map(_text, modules)), flags=re.M),
    }
    hashes = (
        f" 'sha256-{_base64(hashlib.sha256(each.encode()).digest())}'" for each in scripts.values()
    )
    styles = FILES["/leaflet.css"], FILES["/style.css"], PAGE / "report.css"
    parts = scripts | {
        "policy": POLICY + "".join(hashes),
        "icon": f"data:image/svg+xml;base64,{_base64(FILES['/icon.svg'].read_bytes())}",
        "styles": "\n".join(map(_text, styles)),
        "data": json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return re.sub(r"{{(\w+)}}", lambda name: parts[name[1]], _text(PAGE / "report.html")).encode()


def _text(path: Path) -> str:
    return path.read_text("utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
