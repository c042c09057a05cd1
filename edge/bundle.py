"""The one file that a model travels as: a zip of a manifest, ONNX graphs and reference outputs."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from edge.errors import UserError, suggest
from edge.files import atomic_path
from edge.manifest import FORMAT, Manifest, Precision
from edge.unpacking import TooLarge, open_zip, read_member

SHIPPED_BUNDLE = Path(__file__).parent / "models" / "flight.skyspot"
NAMED_BUNDLES = {"shipped": SHIPPED_BUNDLE} | {
    name: SHIPPED_BUNDLE.with_stem(name) for name in ("lean", "mobilenetv4", "lean-0.3")
}
MANIFEST, FLOAT_GRAPH, INT8_GRAPH = "manifest.json", "float.onnx", "int8.onnx"
MAX_MANIFEST = 4 << 20
MAX_SIDE, MAX_LEVELS, MAX_STRIDE = 8192, 16, 1024
ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    RuntimeError,
    OSError,
    ValueError,
)


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    files: Mapping[str, bytes]
    path: Path | None = None

    @property
    def has_int8(self) -> bool:
        gate = self.manifest.gate
        return gate is not None and gate.passed and INT8_GRAPH in self.files

    def file_hash(self) -> str:
        """As `sha256sum` gives it, or empty if it came from no file."""
        return hashlib.sha256(self.path.read_bytes()).hexdigest() if self.path else ""

    def choose_precision(self, wanted: str | None, otherwise: Precision) -> Precision:
        """`wanted` if it can be had. By default INT8, if it passed the gate."""
        if wanted is None:
            return "int8" if self.has_int8 else otherwise
        if wanted not in get_args(Precision):
            raise UserError(f"Unknown precision '{wanted}'. {suggest(wanted, get_args(Precision))}")
        if wanted == "int8" and not self.has_int8:
            gate = self.manifest.gate
            cause = (
                f" It failed the gate: {'; '.join(gate.failures)}."
                if gate and gate.failures
                else ""
            )
            raise UserError(
                f"This model has no INT8 graph.{cause} Add one with `skyspot calibrate`."
            )
        return wanted  # type: ignore[return-value]

    def graph(self, precision: Precision) -> bytes:
        return self.files[INT8_GRAPH if precision == "int8" else FLOAT_GRAPH]

    def changed(self, files: Mapping[str, bytes] | None = None, **fields: Any) -> "Bundle":
        return Bundle(self.manifest.model_copy(update=fields), {**self.files, **(files or {})})

    def save(self, path: Path) -> None:
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}
        manifest = self.manifest.model_copy(update={"sha256": hashes}).model_dump_json(indent=1)
        with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, content in {MANIFEST: manifest.encode(), **self.files}.items():
                # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def check_bundle_name(path: Path | None) -> None:
    """Refuse to write a bundle over another kind of file."""
    if path and path.suffix != ".skyspot":
        raise UserError(
            f"A bundle's name ends in .skyspot. Use --out {path.with_suffix('.skyspot')}."
        )


def load_bundle(path: Path | str | None = None) -> Bundle:
    """Read and verify a bundle, by its path or one of NAMED_BUNDLES; by default the shipped one."""
    name = "shipped" if path is None else str(path)
    path = NAMED_BUNDLES.get(name) or Path(name).expanduser()
    if path.suffix == ".safetensors" or (path / "best.safetensors").exists():
        raise UserError(
            f"{path} is a checkpoint. Make a bundle of it with `skyspot export {path}`."
        )
    if not path.is_file():
        raise UserError(
            f"There is no model at {path}. Give a .skyspot file, or none for the shipped model."
        )

    def damaged(cause: str) -> UserError:
        return UserError(
            f"{path} is not a sound Skyspot bundle: {cause}. Copy it again, or export it anew."
        )

    with path.open("rb") as file:
        try:
            archive = open_zip(file)
            fields = json.loads(read_member(archive, MANIFEST, MAX_MANIFEST))
            # Python also reads NaN and lone surrogates, which could not be shown or saved.
            json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()
            if fields["format"] > FORMAT:
                raise UserError(
                    f"{path} has bundle format {fields['format']}. Upgrade Skyspot to read it."
                )
            manifest = Manifest.model_validate(fields)
            if field := _impossible_field(manifest):
                raise damaged(f"its manifest's {field} is wrong (out of range)")
            names = {FLOAT_GRAPH: "", **manifest.sha256}
            files = {name: read_member(archive, name) for name in names}
        except TooLarge as error:
            raise damaged(f"it {error}") from None
        except ValidationError as error:
            first = error.errors()[0]
            raise damaged(
                f"its manifest's {'.'.join(map(str, first['loc']))} is wrong ({first['msg']})"
            ) from None
        except (KeyError, TypeError) as error:
            raise damaged(f"a part is missing ({error.args[0]})") from None
        except ZIP_ERRORS as error:
            raise damaged(f"it is cut short, corrupt or another kind of file ({error})") from None
    for name, content in files.items():
        if hashlib.sha256(content).hexdigest() != manifest.sha256.get(name):
            raise damaged(f"{name} does not match its hash")
    return Bundle(manifest, files, path)


def _impossible_field(manifest: Manifest) -> str | None:
    """Values of the right type with which no frame could be run."""
    convention, levels = manifest.input, manifest.levels
    is_possible = {
        "input.fixed": all(0 < side <= MAX_SIDE for side in convention.fixed or ()),
        "input.placement": 0 <= convention.placement.padding <= 255,
        "levels": (bool(levels) or bool(manifest.imported))
        and len(levels) <= MAX_LEVELS
        and all(0 < each.split <= each.stride <= MAX_STRIDE for each in levels),
    }
    return next((name for name, holds in is_possible.items() if not holds), None)
