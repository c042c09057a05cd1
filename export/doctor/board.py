"""Power, heat and disk."""

import os
import shutil
from pathlib import Path

from edge.board import power_mode, throttling
from edge.files import cache_folder
from edge.profile import RecordSettings
from edge.recording.space import Space
from edge.tensorrt.libraries import is_jetson
from export.doctor.findings import Finding, failed, ok, skipped, warning
from export.doctor.software import NOT_A_JETSON

ENGINE_BYTES = 300e6  # to build one again


def power(root: Path) -> Finding:
    if not is_jetson():
        return skipped(NOT_A_JETSON)
    if held := throttling(root):
        return failed(
            f"Heat is holding the clocks down ({', '.join(held)}).",
            "Check the fan and the airflow, and keep the board out of the sun.",
        )
    if (mode := power_mode(root)) is None:
        return warning("The power mode cannot be read.", "See what `sudo nvpmodel -q` says.")
    if mode.number != mode.fastest_number:
        return warning(
            f"The power mode is {mode.name}, and the fastest is {mode.fastest_name}.",
            f"If the supply can take it, run `sudo nvpmodel -m {mode.fastest_number}`.",
        )
    return ok(f"The power mode is {mode.name}, the fastest.")


def _nearest(folder: Path) -> Path:
    return next(filter(os.path.exists, (folder, *folder.parents)))


def disk(record: RecordSettings) -> Finding:
    if (free := shutil.disk_usage(_nearest(cache_folder().absolute())).free) < ENGINE_BYTES:
        return failed(
            f"Only {free / 1e6:.0f} MB are free for {cache_folder()}.",
            "Make room; `skyspot logs --free` moves flights to the desktop.",
            free_bytes=free,
        )
    if not record.folder:
        return ok(f"{free / 1e9:.1f} GB are free. The profile records nothing.", free_bytes=free)
    space = Space(record)
    if not ((place := _nearest(space.folder)).is_dir() and os.access(place, os.W_OK | os.X_OK)):
        return failed(
            f"Flights cannot be written to {space.folder}.",
            "Mount that disk, give this user the folder, or change record.folder.",
        )
    room = space.measure()
    found = f"The {room.limit} leaves {room.room / 1e9:.2f} GB for flights in {space.folder}."
    remedy = "Run `skyspot logs --free` on the desktop"
    remedy += ", or raise record.quota_gb." if room.limit == "quota" else "."
    if room.capacity and (record.delete_oldest or not room.is_low):
        return ok(found, free_bytes=room.room)
    is_full = room.is_for_results_only or not room.room
    return (failed if is_full else warning)(found, remedy, free_bytes=room.room)
