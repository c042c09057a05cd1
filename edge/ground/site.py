"""What the web page can fetch and do, apart from HTTP itself."""

import json
import re
import secrets
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from xstatic.pkg import leaflet

from edge.ground.formats import FORMATS
from edge.ground.situation import VERDICTS, Drone, Find, Situation
from edge.ground.tiles import Tiles

PAGE = Path(__file__).with_name("page")
# Not from `mimetypes`, which Windows' registry can get wrong.
MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
FILES = {
    **{f"/{each.name}": each for each in PAGE.iterdir() if each.suffix in MEDIA_TYPES},
    **{f"/{name}": Path(leaflet.BASE_DIR) / name for name in ("leaflet.js", "leaflet.css")},
    "/": PAGE / "index.html",
}

Content = tuple[str, bytes]


@dataclass
class Site:
    situation: Situation
    tiles: Tiles | None = None
    receive_only: bool = False
    # The demo's: its newest annotated frame, and its scene with two opposite corners.
    camera: bytes | None = None
    backdrop: tuple[bytes, list[list[float]]] | None = None
    _instance: str = field(default_factory=lambda: secrets.token_hex(4))

    def get(self, path: str) -> Content | None:
        situation = self.situation
        if file := FILES.get(path):
            return MEDIA_TYPES[file.suffix], file.read_bytes()
        if since := re.fullmatch(r"/changes/(\d{1,12})", path):
            return "application/json", json.dumps(self._changes(int(since[1]))).encode()
        if path.startswith("/objects.") and (kind := FORMATS.get(path.removeprefix("/objects"))):
            with situation.lock:
                reports = situation.reports()
            return kind.media_type, kind.document(reports)
        if tile := re.fullmatch(r"/tiles/(\d{1,2})/(\d{1,10})/(\d{1,10})", path):
            return self.tiles.get(*map(int, tile.groups())) if self.tiles else None
        jpeg = {"/camera": self.camera, "/backdrop": self.backdrop and self.backdrop[0]}.get(path)
        if track := re.fullmatch(r"/thumbnails/(\d{1,12})", path):
            find = situation.finds.get(int(track[1]))
            jpeg = find.download.jpeg if find and find.download else None
        return ("image/jpeg", jpeg) if jpeg else None

    def post(self, path: str) -> bool:
        order = re.fullmatch(r"/objects/(\d{1,12})/(\w+)", path)
        with self.situation.lock:
            if not order or not (find := self.situation.finds.get(int(order[1]))):
                return False
            if order[2] == "thumbnail" and not self.receive_only:
                self.situation.ask_for_thumbnail(find)
            elif order[2] in (*VERDICTS, "open"):
                self.situation.judge(find, None if order[2] == "open" else order[2])
            else:
                return False
        return True

    def _changes(self, since: int) -> dict[str, Any]:
        situation = self.situation
        with situation.lock:
            now = situation.clock()
            steps = takewhile(lambda step: step[0] > since, reversed(situation.trail))
            return {
                "instance": self._instance,
                "revision": situation.revision,
                "now": situation.unix_now(),
                "waiting": situation.waiting_for(),
                "drones": [_drone(each, now) for each in situation.current_drones()],
                "objects": [_object(each) for each in situation.changed_since(since)],
                "trail": [step for _, step in steps][::-1],
                "receiveOnly": self.receive_only,
                "hasCamera": self.camera is not None,
                "tileZooms": self.tiles and self.tiles.zooms,
                "backdrop": self.backdrop and self.backdrop[1],
            }


def _drone(drone: Drone, now: float) -> dict[str, Any]:
    return drone.status._asdict() | {
        "system": drone.sender[0],
        "lost": drone.is_lost(now),
        "text": drone.describe(now),
        "warning": drone.warning(now),
        "news": drone.news(),
        "quality": drone.quality(now),
        "missing": max(drone.total - drone.received, 0),
    }


def _object(find: Find) -> dict[str, Any]:
    download = find.download
    return vars(find.report()) | {
        "inFrame": find.record.in_frame,
        "thumbnail": download and download.state,
        "progress": download and download.progress,
    }
