"""A wheel of the Skyspot that is running, whether that is a checkout or was installed.

Skyspot is not on PyPI, so asking pip for it by name would fetch a stranger's package.
"""

import base64
import csv
import hashlib
import io
import zipfile
from importlib.metadata import distribution
from pathlib import Path

from edge.profile import SHIPPED_PROFILES
from export.flash.session import SOURCES

PACKAGES = "edge", "trainer", "calib", "export"
WHEEL = "Wheel-Version: 1.0\nGenerator: skyspot\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(folder: Path) -> Path:
    own = distribution("skyspot")
    roots = {name: SOURCES / name for name in PACKAGES} | {"edge/launch": SHIPPED_PROFILES}
    contents = {
        f"{name}/{path.relative_to(root).as_posix()}": path.read_bytes()
        for name, root in roots.items()
        for path in root.rglob("*")
        if path.is_file()
        and not path.is_symlink()
        and not any(_is_litter(each) for each in path.relative_to(root).parts)
    }
    # An editable install's own METADATA may lack the requirements, which egg-info keeps apart.
    fields = {"Metadata-Version": "2.1", "Name": own.name, "Version": own.version}.items()
    needs = [("Requires-Dist", each) for each in own.requires or ()]
    extras = [("Provides-Extra", each) for each in own.metadata.get_all("Provides-Extra") or ()]
    info = f"skyspot-{own.version}.dist-info"
    contents |= {
        f"{info}/METADATA": "".join(f"{k}: {v}\n" for k, v in (*fields, *extras, *needs)).encode(),
        f"{info}/entry_points.txt": (own.read_text("entry_points.txt") or "").encode(),
        f"{info}/WHEEL": WHEEL.encode(),
    }
    contents, record = dict(sorted(contents.items())), io.StringIO()
    rows = [(name, f"sha256={_digest(data)}", len(data)) for name, data in contents.items()]
    csv.writer(record).writerows([*rows, (f"{info}/RECORD", "", "")])
    contents[f"{info}/RECORD"] = record.getvalue().encode()
    path = folder / f"skyspot-{own.version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in contents.items():
            # A bare ZipInfo has a fixed date, so the same code gives the same hash.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 1)
    return path


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name == "__pycache__"


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
