"""Flight profiles: YAML files that say what `skyspot run` reads and where it reports."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edge.errors import UserError, suggest
from edge.files import read_text

# An installed copy has them inside the package, and a checkout beside it.
SHIPPED_PROFILES = next(
    filter(Path.is_dir, (Path(__file__).with_name("launch"), Path(__file__).parents[1] / "launch"))
)

Key = tuple[str, ...]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True
    )


class CameraSettings(Section):
    source: str = ""
    width: int = Field(1920, gt=0)
    height: int = Field(1080, gt=0)
    fps: float = Field(30, gt=0)
    latency_ms: int = Field(100, ge=0)
    folder_fps: float = Field(5, gt=0)


class DetectorSettings(Section):
    model: str | tuple[str, ...] | None = None
    backend: str = "auto"
    precision: str | None = None
    min_score: float | None = Field(None, ge=0, le=1)
    tta: str | tuple[str, ...] | None = None
    vote: str = "affirmative"
    model_vote: str = "affirmative"
    over_time: int = 0


class LinkSettings(Section):
    url: str = ""
    budget: int = Field(500, ge=200)  # bytes a second
    # 255 is the ground station's: using it would hide the loss of the real one from the failsafe.
    system_id: int | None = Field(None, ge=1, le=254)
    component_id: int = Field(100, ge=100, le=105)


class Profile(Section):
    camera: CameraSettings = CameraSettings()
    detector: DetectorSettings = DetectorSettings()
    mavlink: LinkSettings = LinkSettings()


def load_profile(name: str | None, flags: Mapping[Key, tuple[str, Any]]) -> Profile:
    """The profile at the path `name`, or the shipped one so called, overridden by `flags`.

    `flags` maps a key to its flag's name and value; None means that the flag was not given.
    """
    values: dict[str, Any] = {}
    origins: dict[Key, str] = {}
    if name:
        values = _read(_locate(name), origins)
    for (section, key), (flag, value) in flags.items():
        if value is not None and isinstance(values.setdefault(section, {}), dict):
            values[section][key], origins[section, key] = value, flag
    try:
        return Profile.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        where = tuple(map(str, fault["loc"]))
        raise UserError(f"{origins.get(where, name)}: {_explain(where, fault)}") from None


def _explain(key: Key, fault: Mapping[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        known = {s: list(type(getattr(Profile(), s)).model_fields) for s in Profile.model_fields}
        if home := next((section for section, keys in known.items() if key[-1] in keys), None):
            return f"'{key[-1]}' belongs under '{home}:'."
        return f"unknown key '{key[-1]}'. {suggest(key[-1], known[key[0]] if key[1:] else known)}"
    if fault["type"] == "model_type":
        return f"'{key[-1]}' must hold indented keys, such as those in the shipped profiles."
    return f"{'.'.join(key)} cannot be '{fault['input']}'. {fault['msg']}."


def _locate(name: str) -> Path:
    shipped = {each.stem: each for each in sorted(SHIPPED_PROFILES.glob("*.yaml"))}
    if os.path.isfile(name):
        return Path(name)
    if name not in shipped:
        raise UserError(
            f"There is no profile '{name}'. Give a YAML file, or one of: {', '.join(shipped)}."
        )
    return shipped[name]


def _read(path: Path, origins: dict[Key, str]) -> dict[str, Any]:
    """Every value stays text for pydantic, so that YAML cannot read 0:14550 as a number."""

    def convert(node: yaml.Node, key: Key) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode) and len(key) == 2:
            return [convert(each, (*key, "")) for each in node.value]
        if not isinstance(node, yaml.MappingNode) or len(key) > 1:
            raise UserError(
                f"{origins.get(key, path)}: expected {'one value' if key[1:] else 'keys and values'} here."
            )
        entries = {}
        for name, value in node.value:
            inner, line = (*key, str(name.value).lower()), f"{path}:{name.start_mark.line + 1}"
            if inner in origins:
                raise UserError(f"{line}: '{name.value}' is set twice. Keep one.")
            origins[inner] = line
            if (converted := convert(value, inner)) is not None:
                entries[inner[-1]] = converted
        return entries

    try:
        root = yaml.compose(read_text(path), yaml.SafeLoader)
    except yaml.YAMLError as error:
        line = f":{mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise UserError(
            f"{path}{line}: not valid YAML ({getattr(error, 'problem', 'a stray character')}). Indent with spaces."
        ) from None
    values = (convert(root, ()) if root else None) or {}
    if not isinstance(values, dict):
        raise UserError(f"{path} is not a profile. It must hold sections such as 'camera:'.")

    # Files are named from the profile's own folder, wherever the command is run.
    def beside(name: Any) -> Any:
        if isinstance(name, list):
            return list(map(beside, name))
        return str(path.parent / name) if name and os.path.exists(path.parent / name) else name

    for section, key in ("detector", "model"), ("camera", "source"):
        if isinstance(settings := values.get(section), dict) and key in settings:
            settings[key] = beside(settings[key])
    return values
