"""Engines on disk. Each is tied to one graph, precision, shape, TensorRT version and device."""

import hashlib
import json
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from edge.bundle import ZIP_ERRORS, Bundle
from edge.errors import UserError
from edge.files import atomic_path, cache_folder
from edge.inference.fit import Shape
from edge.manifest import Precision
from edge.tensorrt.kernel import SOURCE

LAYOUT = 1  # raise it when the graph's tail or the engine's inputs change


class Engine(NamedTuple):
    plan: bytes
    kernel: bytes


@dataclass(frozen=True)
class EngineKey:
    model: str
    precision: Precision
    height: int
    width: int
    tensorrt: str
    device: str
    runtime: str

    @classmethod
    def of(
        cls, bundle: Bundle, precision: Precision, shape: Shape, tensorrt: str, device: str
    ) -> "EngineKey":
        runtime = f"{LAYOUT}-{hashlib.sha256(SOURCE.encode()).hexdigest()[:8]}"
        return cls(
            hashlib.sha256(bundle.graph(precision)).hexdigest(),
            precision,
            *shape,
            tensorrt,
            device,
            runtime,
        )

    @property
    def path(self) -> Path:
        return (
            cache_folder()
            / "engines"
            / f"{self.model[:16]}-{self.precision}-{self.width}x{self.height}.engine"
        )


def store_engine(key: EngineKey, engine: Engine) -> None:
    with atomic_path(key.path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in {"key": json.dumps(asdict(key)).encode(), **engine._asdict()}.items():
            archive.writestr(name, content)


def load_engine(key: EngineKey) -> Engine:
    """The stored engine, if it is whole and was built for exactly `key`."""
    if not key.path.exists():
        raise UserError("it has not been built")
    try:
        with zipfile.ZipFile(key.path) as archive:  # which checks each part's CRC
            stored = dict(json.loads(archive.read("key")))
            engine = Engine(*map(archive.read, Engine._fields))
    except (*ZIP_ERRORS, KeyError, TypeError):
        raise UserError(f"{key.path} is cut short or corrupt") from None
    for name, value in asdict(key).items():
        if stored.get(name) != value:
            raise UserError(
                f"{key.path} is stale, "
                f"as it was built for {name} {stored.get(name)} and this is {value}"
            )
    return engine
