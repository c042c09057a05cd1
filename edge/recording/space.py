"""How much more may be written: the least that the quota and the disk allow."""

import shutil
from pathlib import Path
from typing import NamedTuple

from edge.files import is_being_written
from edge.profile import RecordSettings
from edge.recording.folder import list_flights

LOW_SHARE, RESULTS_SHARE = 0.2, 0.1


class Room(NamedTuple):
    room: int  # bytes that may still be written
    capacity: int  # with those that flights already take
    limit: str  # quota or disk

    @property
    def is_low(self) -> bool:
        return self.room < self.capacity * LOW_SHARE

    @property
    def is_for_results_only(self) -> bool:
        """Frames may not take the last part, since they are a hundred times larger."""
        return self.room < self.capacity * RESULTS_SHARE

    def after(self, written: int) -> "Room":
        return self._replace(room=self.room - written)


class Space:
    def __init__(self, settings: RecordSettings) -> None:
        self._settings, self.folder = settings, Path(settings.folder).expanduser().absolute()

    def measure(self) -> Room:
        used = sum(each.size for each in list_flights(self.folder))
        nearest = next(filter(Path.exists, (self.folder, *self.folder.parents)))
        disk = shutil.disk_usage(nearest).free - self._settings.keep_free_mb * 1e6
        quota = self._settings.quota_gb * 1e9 - used
        room = max(int(min(quota, disk)), 0)
        return Room(room, room + used, "quota" if quota < disk else "disk")

    def deletable(self) -> Path | None:
        """The oldest flight, but only if the profile allows deleting."""
        flights = list_flights(self.folder) if self._settings.delete_oldest else []
        # The newest is spared even on a file system that has no locks.
        return next((each.path for each in flights[:-1] if not is_being_written(each.path)), None)
