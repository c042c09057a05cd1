"""Flight profiles: YAML files that say what `skyspot run` reads and where it reports."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from edge.errors import UserError, suggest
from edge.files import read_text

# An installed copy has them inside the package, and a checkout beside it.
SHIPPED_PROFILES = next(
    filter(Path.is_dir, (Path(__file__).with_name("launch"), Path(__file__).parents[1] / "launch"))
)

Key = tuple[str, ...]
ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
FILE_KEYS = (
    ("detector", "model"),
    ("camera", "source"),
    ("camera", "calibration"),
    ("geo", "elevation"),
    ("geo", "telemetry"),
    ("mavlink", "signing_key"),
)


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True
    )


class CameraSettings(Section):
    source: str = ""
    width: int = Field(default=1920, gt=0)
    height: int = Field(default=1080, gt=0)
    fps: float = Field(default=30, gt=0)
    latency_ms: int = Field(default=100, ge=0)
    folder_fps: float = Field(default=5, gt=0)
    delay_ms: float = Field(
        default=0, ge=0, le=3000
    )  # from the exposure until Skyspot has the frame
    hfov: float | None = Field(default=None, ge=1, le=170)
    calibration: str = ""
    follow_zoom: bool = False
    max_zoom: float | None = Field(default=None, ge=1, le=200)
    mount: Annotated[Literal["auto", "fixed", "gimbal"], ANY_CASE] = "auto"
    roll_deg: float = Field(default=0, ge=-180, le=180)
    pitch_deg: float = Field(default=-90, ge=-180, le=180)
    yaw_deg: float = Field(default=0, ge=-360, le=360)
    gimbal_yaw: Annotated[Literal["auto", "heading", "north", "body"], ANY_CASE] = "auto"


class DetectorSettings(Section):
    model: str | tuple[str, ...] | None = None
    backend: str = "auto"
    precision: str | None = None
    min_score: float | None = Field(default=None, ge=0, le=1)
    tta: str | tuple[str, ...] | None = None
    vote: str = "affirmative"
    model_vote: str = "affirmative"
    over_time: int = 0


class TrackingSettings(Section):
    confirm_frames: int = Field(default=3, ge=1, le=100)
    gap_s: float = Field(default=1.5, gt=0, le=10)
    revisit_m: float = Field(default=8, ge=0, le=100)


class GeoSettings(Section):
    height: Annotated[Literal["auto", "elevation", "rangefinder", "terrain", "home"], ANY_CASE] = (
        "auto"
    )
    elevation: str = ""
    telemetry: str = ""
    telemetry_start_s: float = Field(default=0, ge=0)
    slope_deg: float = Field(default=20, ge=0, le=60)
    relief_m: float = Field(default=100, ge=0)
    gps_error_m: float = Field(default=1.5, ge=0)
    attitude_error_deg: float = Field(default=1, ge=0, le=30)
    heading_error_deg: float = Field(default=3, ge=0, le=90)


class AlertSettings(Section):
    classes: str | tuple[str, ...] | None = None  # None is people, if the model knows them
    every_s: float = Field(default=5, ge=1)
    launch_radius_m: float = Field(default=30, ge=0)
    person_pixels: float = Field(default=5, gt=0)


class VideoSettings(Section):
    stream: str = ""
    stream_width: int = Field(default=960, ge=160, le=3840)
    stream_fps: int = Field(default=10, ge=1, le=60)
    kbps: int = Field(default=1500, ge=50, le=50_000)


class LinkSettings(Section):
    url: str = ""
    budget: int = Field(default=500, ge=300)  # bytes a second
    # 255 is the ground station's: using it would hide the loss of the real one from the failsafe.
    system_id: int | None = Field(default=None, ge=1, le=254)
    component_id: int | None = Field(default=None, ge=100, le=105)
    signing_key: str = ""


class TimingSettings(Section):
    deadline_ms: float | None = Field(default=None, ge=1)  # from a frame's arrival to its result
    hang_s: float = Field(default=10, ge=1)


class RecordSettings(Section):
    folder: str = ""  # nothing is recorded without one
    frames: Annotated[Literal["none", "jpeg", "png"], ANY_CASE] = "none"
    frame_rate: float | None = Field(default=None, gt=0)  # None is every frame
    quality: int = Field(default=90, ge=1, le=100)
    quota_gb: float = Field(default=20, gt=0)  # for all the flights in the folder
    keep_free_mb: float = Field(default=300, ge=0)
    delete_oldest: bool = False


class Profile(Section):
    camera: CameraSettings = CameraSettings()
    detector: DetectorSettings = DetectorSettings()
    tracking: TrackingSettings = TrackingSettings()
    geo: GeoSettings = GeoSettings()
    alerts: AlertSettings = AlertSettings()
    video: VideoSettings = VideoSettings()
    mavlink: LinkSettings = LinkSettings()
    timing: TimingSettings = TimingSettings()
    record: RecordSettings = RecordSettings()


def load_profile(name: str | None, flags: Mapping[tuple[str, str], tuple[str, Any]]) -> Profile:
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
                f"{origins.get(key, path)}: "
                f"expected {'one value' if key[1:] else 'keys and values'} here."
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
            f"{path}{line}: not valid YAML ({getattr(error, 'problem', 'a stray character')}). "
            "Indent with spaces."
        ) from None
    values = (convert(root, ()) if root else None) or {}
    if not isinstance(values, dict):
        raise UserError(f"{path} is not a profile. It must hold sections such as 'camera:'.")

    # Files are named from the profile's own folder, wherever the command is run.
    def beside(name: Any) -> Any:
        if isinstance(name, list):
            return list(map(beside, name))
        place = name and path.parent / os.path.expanduser(name)
        return str(place) if place and os.path.exists(place) else name

    for section, key in FILE_KEYS:
        if isinstance(settings := values.get(section), dict) and key in settings:
            settings[key] = beside(settings[key])
    if isinstance(record := values.get("record"), dict) and isinstance(record.get("folder"), str):
        folder = record["folder"].strip()  # which need not exist yet
        record["folder"] = folder and str(path.parent / os.path.expanduser(folder))
    return values
