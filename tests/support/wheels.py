"""Empty packages with real metadata, for pip to choose among."""

import ensurepip
import shutil
import zipfile
from pathlib import Path

import pytest


def make_wheel(folder, name, version, needs=(), tag="py3-none-any"):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {each}\n" for each in needs)
    with zipfile.ZipFile(folder / f"{stem}-{tag}.whl", "w") as archive:
        archive.writestr(f"{stem}.dist-info/METADATA", metadata)
        archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{stem}.dist-info/RECORD", "")


def add_real_pip(folder):
    places = Path(ensurepip.__file__).with_name("_bundled"), Path("/usr/share/python-wheels")
    wheels = [wheel for place in places for wheel in place.glob("pip-*.whl")]
    shutil.copy(wheels[0] if wheels else pytest.skip("needs Debian's python3-venv"), folder)
