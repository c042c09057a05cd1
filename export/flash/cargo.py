"""What a version holds: the model, the profile, and every file that the profile names."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import yaml

from edge.bundle import SHIPPED_BUNDLE, load_bundle
from edge.console import console
from edge.errors import UserError
from edge.files import read_text
from edge.images import list_images
from edge.profile import FILE_KEYS, SHIPPED_PROFILES, load_profile
from edge.ssh import FLASHED_PROFILE
from export.flash.agent.wire import Message, hash_file
from export.flash.session import FLIGHTS, working_version

DEFAULT_PROFILE = "csi"
MODEL = "model.skyspot"
LIVE_CAMERA = re.compile(r"^(usb:)?\d+$|^csi(:\d+)?$|^/dev/|://|!", re.IGNORECASE)


@dataclass
class Cargo:
    sources: dict[str, Path] = field(default_factory=dict)  # by name on the drone
    files: dict[str, tuple[int, str]] = field(default_factory=dict)  # size and hash
    expects: list[str] = field(default_factory=list)  # what only the drone has
    record: Message = field(default_factory=dict)

    def add(self, name: str, path: Path) -> None:
        self.sources[name], self.files[name] = path, (path.stat().st_size, hash_file(path))


def check_inputs(bundle: Path | None, profile: str | None) -> None:
    """Mistakes on the desktop show before anyone types a password."""
    load_profile(profile, {})
    if bundle:
        load_bundle(bundle)


def pack(bundle: Path | None, profile: str | None, drone: Message, scratch: Path) -> Cargo:
    """What is not given stays as it is on the drone."""
    cargo, old = Cargo(), working_version(drone)
    models: list[Path | str]
    if profile is None and old:
        values = yaml.safe_load(drone["profile"])
        cargo.files = {name: (0, digest) for name, digest in old["files"].items()}
        cargo.record = {key: old[key] for key in ("model", "profile", "flights")}
        models = [bundle] if bundle else []
    else:
        if profile is None:
            console.print(f"No --profile is given, so it is the shipped {DEFAULT_PROFILE}.")
        values = _pack_profile(cargo, profile or DEFAULT_PROFILE, drone["folder"])
        named = values.setdefault("detector", {}).get("model")
        models = [bundle] if bundle else [named] if isinstance(named, str) else named or []
        if old and not models:
            cargo.files[MODEL], cargo.record["model"] = (0, old["files"][MODEL]), old["model"]
            values["detector"]["model"] = MODEL
        elif not models:
            models = [SHIPPED_BUNDLE]
    if models:
        values["detector"]["model"] = _pack_models(cargo, models)
    (written := scratch / FLASHED_PROFILE).write_text(yaml.safe_dump(values), encoding="utf-8")
    cargo.add(FLASHED_PROFILE, written)
    cargo.record |= {
        "files": {name: digest for name, (_, digest) in cargo.files.items()},
        # The desktop's time, since the drone's clock may be wrong.
        "flashed": datetime.now(timezone.utc).isoformat(timespec="seconds"),
    }
    return cargo


def _pack_models(cargo: Cargo, models: list[Path | str]) -> str | list[str]:
    cargo.files = {name: each for name, each in cargo.files.items() if not name.startswith("model")}
    names = [MODEL, *(f"model-{number}.skyspot" for number in range(2, len(models) + 1))]
    paths = [load_bundle(each).path for each in models]
    for name, path in zip(names, filter(None, paths), strict=True):
        cargo.add(name, path)
    cargo.record["model"] = ", ".join(cargo.sources[name].name for name in names)
    return names if names[1:] else MODEL


def _pack_profile(cargo: Cargo, name: str, folder: str) -> dict[str, Any]:
    profile = load_profile(name, {})
    for key, value in (
        ("camera.source", profile.camera.source),
        ("mavlink.url", profile.mavlink.url),
    ):
        if not value:
            raise UserError(f"{name} sets no {key}, and the service takes no flags. Add it.")
    values: dict[str, Any] = profile.model_dump(mode="json", exclude_unset=True)
    for section, key in FILE_KEYS:
        if key != "model" and (value := values.get(section, {}).get(key)):
            values[section][key] = _pack_file(cargo, f"{section}.{key}", value)
    flights = posixpath.join(folder, FLIGHTS)
    if profile.record.folder:
        flights = values["record"]["folder"] = _absolute_record_folder(name) or flights
    else:
        console.print(f"{name} sets no record.folder, so flights will not be logged.")
    cargo.record |= {"profile": Path(name).name, "flights": flights}
    return values


def _absolute_record_folder(profile: str) -> str:
    """As written, since ~ means the drone's home. A relative one must outlive its version."""
    path = Path(profile) if os.path.isfile(profile) else SHIPPED_PROFILES / f"{profile}.yaml"
    node = yaml.load(read_text(path), yaml.BaseLoader)
    for wanted in "record", "folder":
        node = next((value for key, value in (node or {}).items() if key.lower() == wanted), "")
    named = str(node).strip()
    return named if named.startswith(("/", "~/")) else ""


def _pack_file(cargo: Cargo, key: str, value: str) -> str:
    """The name by which the drone finds it. A file keeps its own, which may carry meaning."""
    path = Path(os.path.expanduser(value))
    place = f"{key}/{path.absolute().name}"
    if os.path.isfile(path):
        cargo.add(place, path)
    elif key == "camera.source" and os.path.isdir(path) and (images := list_images(path)):
        for each in images:
            cargo.add(f"{place}/{each.relative_to(path).as_posix()}", each)
    elif key == "camera.source" and LIVE_CAMERA.search(value):
        return value
    elif value.startswith(("/", "~")):
        cargo.expects.append(value)
        return value
    else:
        raise UserError(f"The profile's {key}, {value}, is not beside it. Correct the path.")
    return place
