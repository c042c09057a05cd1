"""Recorded flights, as `skyspot logs` lists, reads and frees them."""

import hashlib
import os
import shutil
from pathlib import Path

from edge.errors import UserError
from edge.recording.folder import list_flights
from export.flash.agent import service
from export.flash.agent.wire import Message, Wire, chunks, hash_file


def listing(folder: Path) -> Message:
    flights = list_flights(folder) if folder.is_dir() else []
    recording = flights[-1] if flights and service.status() else None
    return {
        "folder": str(folder),
        "free": shutil.disk_usage(next(filter(Path.exists, (folder, *folder.parents)))).free,
        "flights": [
            {
                "name": each.path.name,
                "bytes": each.size,
                "changed": int(each.path.stat().st_mtime),
                "recording": each is recording or _is_open(each.path),
            }
            for each in flights
        ],
    }


def _is_open(path: Path) -> bool:
    wanted = os.path.realpath(path)
    for process in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        try:
            handles = [f"/proc/{process}/fd/{each}" for each in os.listdir(f"/proc/{process}/fd")]
        except OSError:
            continue
        if wanted in map(os.path.realpath, handles):
            return True
    return False


def send(wire: Wire, path: Path, held: int, held_hash: str) -> Message:
    """Send what follows the first `held` bytes, or all if the desktop's differ from ours."""
    with path.open("rb") as file:
        size, digest = os.fstat(file.fileno()).st_size, hashlib.sha256()
        for chunk in chunks(file, min(held, size)):
            digest.update(chunk)
        if digest.hexdigest() != held_hash:
            held, digest = file.seek(0), hashlib.sha256()
        wire.send(start=held)
        for chunk in chunks(file, size - held):
            digest.update(chunk)
            wire.send(chunk=len(chunk))
            wire.write(chunk)
    return {"sha256": digest.hexdigest()}


def delete(path: Path, digest: str, witness: str) -> Message:
    """Only if it is finished, and `digest` shows that the desktop has every byte."""
    flights = {each["name"]: each for each in listing(path.parent)["flights"]}
    if path.name not in flights or flights[path.name]["recording"]:
        raise UserError(f"{path.name} is in use or gone. List the flights again.")
    if path.with_name(witness).exists():
        raise UserError(f"{path.parent} is the drone's own folder. Give another --out.")
    if is_safe := hash_file(path) == digest:
        path.unlink()
    return {"deleted": is_safe}
