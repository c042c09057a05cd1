"""Recorded flights, as `skyspot logs` lists, reads and frees them."""

import hashlib
import os
import shutil
from pathlib import Path

from edge.errors import UserError
from edge.files import is_being_written
from edge.recording.folder import list_flights
from export.flash.agent.wire import Message, Wire, chunks, hash_file


def listing(folder: Path) -> Message:
    flights = list_flights(folder)
    return {
        "folder": str(folder),
        "free": shutil.disk_usage(next(filter(Path.exists, (folder, *folder.parents)))).free,
        "flights": [
            {
                "name": each.path.name,
                "bytes": each.size,
                "changed": int(each.path.stat().st_mtime),
                "recording": is_being_written(each.path),
            }
            for each in flights
        ],
    }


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
    if path.with_name(witness).exists():
        raise UserError(f"{path.parent} is the drone's own folder. Give another --out.")
    if is_safe := not is_being_written(path) and hash_file(path) == digest:
        path.unlink()
    return {"deleted": is_safe}
