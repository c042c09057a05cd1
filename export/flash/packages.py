"""Packages for a drone with no internet, chosen for its JetPack and not for this desktop.

`pip download --platform` picks the right wheels, but reads every environment marker as the
desktop's. So markers are read here, and pip is asked again until nothing is missing.
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from email import message_from_bytes
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from edge.console import console
from edge.errors import UserError
from edge.files import cache_folder
from export.flash.agent.wire import Message

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Markers = Mapping[str, str]

FROM_SOURCE = "pycuda"  # it has no wheels, and must compile against the board's CUDA
OLDEST_GLIBC = 17


def is_jetson(machine: Message) -> bool:
    return "tegra" in machine["markers"]["platform_release"]


def runtime_requirements(machine: Message) -> list[str]:
    extras = ["jetson"] if is_jetson(machine) else []
    return sorted(_applying(requires("skyspot") or (), machine["markers"], extras))


def _applying(lines: Iterable[str], markers: Markers, extras: Iterable[str] = ()) -> Iterator[str]:
    settings = [{**markers, "extra": extra} for extra in ("", *extras)]
    for each in map(Requirement, lines):
        if not each.marker or any(map(each.marker.evaluate, settings)):
            each.marker = None
            yield str(each)


def gather(machine: Message) -> list[Path]:
    """They are kept, so that the next flash needs no internet on the desktop either."""
    wanted, markers = runtime_requirements(machine), machine["markers"]
    key = json.dumps([wanted, _wheel_options(machine)]).encode()
    folder = cache_folder() / "packages" / hashlib.sha256(key).hexdigest()[:16]
    if not folder.is_dir():
        console.print(
            f"Downloading packages for {markers['platform_machine']} "
            f"and Python {markers['python_version']}."
        )
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _download(wanted, machine, Path(scratch, "all")).rename(folder)
    return sorted(folder.iterdir())


def _download(wanted: list[str], machine: Message, folder: Path) -> Path:
    markers, needs, sources = machine["markers"], {"pip"}, folder.with_name("sources")
    for each in wanted:
        if Requirement(each).name != FROM_SOURCE:
            needs.add(each)
            continue
        _pip(sources, "--no-deps", f"--no-binary={FROM_SOURCE}", each)
        needs.update(_applying(_needs_of_source(next(sources.iterdir())), markers))
    while True:
        _pip(folder, *_wheel_options(machine), *sorted(needs))
        if not (missing := _missing(needs, folder, markers) - needs):
            break
        needs |= missing
        shutil.rmtree(folder)  # a new requirement may change an earlier choice
    for source in sources.glob("*"):
        source.rename(folder / source.name)
    return folder


def _wheel_options(machine: Message) -> list[str]:
    markers = machine["markers"]
    newest = int(machine["glibc"].split(".")[1]) if machine["glibc"] else OLDEST_GLIBC
    systems = [f"manylinux_2_{minor}" for minor in range(newest, 4, -1)] + ["manylinux2014"]
    return [
        "--only-binary=:all:",
        "--implementation=cp",
        f"--python-version={markers['python_full_version']}",
        f"--abi=cp{markers['python_version'].replace('.', '')}",
        *(f"--platform={each}_{markers['platform_machine']}" for each in systems),
    ]


def _needs_of_source(path: Path) -> list[str]:
    """What builds it, and what it then runs with."""
    with tarfile.open(path) as archive:
        top = archive.getnames()[0].split("/")[0]
        project, info = (archive.extractfile(f"{top}/{n}") for n in ("pyproject.toml", "PKG-INFO"))
        assert project
        assert info
        builders = tomllib.loads(project.read().decode())["build-system"]["requires"]
        return [*builders, *_declared(info.read())]


def _declared(metadata: bytes) -> list[str]:
    return message_from_bytes(metadata).get_all("Requires-Dist", [])


def _missing(needs: Iterable[str], folder: Path, markers: Markers) -> set[str]:
    wheels = {parse_wheel_filename(each.name)[0]: each for each in folder.iterdir()}
    waiting, seen, missing = list(needs), set(needs), set()
    while waiting:
        need = Requirement(line := waiting.pop())
        wheel = wheels.get(canonicalize_name(need.name))
        if not wheel or not need.specifier.contains(parse_wheel_filename(wheel.name)[1], True):
            missing.add(line)
            continue
        with zipfile.ZipFile(wheel) as archive:
            found = (each for each in archive.namelist() if each.endswith(".dist-info/METADATA"))
            declared = _declared(archive.read(min(found, key=len)))
        waiting += (new := set(_applying(declared, markers, need.extras)) - seen)
        seen |= new
    return missing


def _pip(folder: Path, *arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "download", "--quiet", f"--dest={folder}", *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        lines = done.stderr.strip().splitlines() or ["pip gave no reason"]
        cause = next((each for each in reversed(lines) if "ERROR" in each), lines[-1])
        raise UserError(
            f"Cannot download the drone's packages ({cause.removeprefix('ERROR: ')}). "
            "This desktop needs pip, and the internet for the first time."
        )
