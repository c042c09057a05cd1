"""An offline map: raster tiles in an MBTiles file."""

import sqlite3
import threading
from contextlib import suppress
from pathlib import Path

from edge.errors import UserError

MEDIA_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"RIFF": "image/webp"}
MAX_ZOOM = 30


def _media_type(data: object) -> str | None:
    start = data if isinstance(data, bytes) else b""
    return next((kind for magic, kind in MEDIA_TYPES.items() if start.startswith(magic)), None)


class Tiles:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise UserError(f"There is no tile file at {path}. Check the path.")
        address = f"{path.resolve().as_uri()}?mode=ro"
        self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
        self._lock = threading.Lock()
        zooms, sample = None, None
        with suppress(sqlite3.Error):
            zooms = [self._one(f"SELECT {end}(zoom_level) FROM tiles") for end in ("MIN", "MAX")]
            sample = self._one("SELECT tile_data FROM tiles LIMIT 1")
        if not zooms or not _media_type(sample):
            self.close()
            raise UserError(
                f"{path} holds no raster map tiles. Give an MBTiles file of PNG, JPEG or WebP."
            )
        self.zooms = zooms

    def _one(self, query: str, *values: int) -> object:
        with self._lock:
            row = self._database.execute(query, values).fetchone()
        return row[0] if row else None

    def get(self, zoom: int, column: int, row: int) -> tuple[str, bytes] | None:
        """The media type and the picture. MBTiles counts rows from the south."""
        if zoom > MAX_ZOOM:
            return None
        query = "SELECT tile_data FROM tiles WHERE zoom_level=? AND tile_column=? AND tile_row=?"
        with suppress(sqlite3.Error):
            data = self._one(query, zoom, column, (1 << zoom) - 1 - row)
            if isinstance(data, bytes) and (kind := _media_type(data)):
                return kind, data
        return None

    def close(self) -> None:
        self._database.close()
