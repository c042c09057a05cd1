"""`skyspot run`."""

from typing import Annotated

from typer import Argument, Option

from edge.commands.ground import SigningKey
from edge.commands.options import (
    BackendOption,
    Duration,
    MinScore,
    Models,
    ModelVote,
    OverTime,
    PrecisionOption,
    Record,
    Tta,
    Vote,
    detector_options,
)
from edge.service.notify import is_service
from edge.service.supervisor import Supervisor


def run(
    profile: Annotated[
        str | None, Argument(help="A YAML profile, or csi, usb, rtsp or desktop.")
    ] = None,
    source: Annotated[
        str | None,
        Option(help="A video, a folder, usb:0, csi:0, an rtsp:// URL or a GStreamer pipeline."),
    ] = None,
    mavlink: Annotated[
        str | None, Option(help="udpout:HOST:PORT, udpin:HOST:PORT, tcp:HOST:PORT or DEVICE,BAUD.")
    ] = None,
    budget: Annotated[int | None, Option(help="Bytes a second that may be sent (500).")] = None,
    hfov: Annotated[
        float | None, Option(help="The lens's horizontal field of view, in degrees.")
    ] = None,
    telemetry: Annotated[
        str | None, Option(help="Take the pose from this .tlog, and not from the link.")
    ] = None,
    telemetry_start: Annotated[
        float | None, Option(help="The first frame's time in that log, in seconds (0).")
    ] = None,
    elevation: Annotated[
        str | None, Option(help="The ground's height: an SRTM .hgt tile or a GeoTIFF.")
    ] = None,
    alert: Annotated[
        str | None, Option(help="Classes that set off an alert, with commas, or none (person).")
    ] = None,
    video: Annotated[
        str | None, Option(help="Send annotated video to rtp://HOST:PORT or an rtsp:// server.")
    ] = None,
    signing_key: SigningKey = None,
    record: Record = None,
    record_frames: Annotated[
        str | None, Option(help="Also log the frames, as jpeg or png (none).")
    ] = None,
    deadline_ms: Annotated[
        float | None, Option(help="Use fewer views while frames take longer than this.")
    ] = None,
    wait: Annotated[
        bool, Option("--wait", help="Wait for a missing camera or port, as the service does.")
    ] = False,
    duration: Duration = None,
    model: Models = None,
    min_score: MinScore = None,
    precision: PrecisionOption = None,
    backend: BackendOption = None,
    tta: Tta = None,
    vote: Vote = None,
    model_vote: ModelVote = None,
    over_time: OverTime = None,
) -> None:
    """Detect on a live source, and publish over MAVLink. Flags override the profile."""
    flags = {
        ("camera", "source"): ("--source", source),
        ("mavlink", "url"): ("--mavlink", mavlink),
        ("mavlink", "budget"): ("--budget", budget),
        ("mavlink", "signing_key"): ("--signing-key", signing_key),
        ("camera", "hfov"): ("--hfov", hfov),
        ("geo", "telemetry"): ("--telemetry", telemetry),
        ("geo", "telemetry_start_s"): ("--telemetry-start", telemetry_start),
        ("geo", "elevation"): ("--elevation", elevation),
        ("alerts", "classes"): ("--alert", alert),
        ("video", "stream"): ("--video", video),
        ("record", "folder"): ("--record", record),
        ("record", "frames"): ("--record-frames", record_frames),
        ("timing", "deadline_ms"): ("--deadline-ms", deadline_ms),
    }
    for name, value in detector_options(
        model=model,
        backend=backend,
        precision=precision,
        min_score=min_score,
        tta=tta,
        vote=vote,
        model_vote=model_vote,
        over_time=over_time,
    ).items():
        flags["detector", name] = f"--{name.replace('_', '-')}", value
    # Before the slow imports, so that a signal during them is heard.
    with Supervisor() as supervisor:
        from edge.profile import load_profile
        from edge.service.mission import fly

        fly(load_profile(profile, flags), supervisor, duration, wait or is_service())
