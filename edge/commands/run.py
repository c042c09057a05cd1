"""`skyspot run`."""

from contextlib import ExitStack, closing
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
    Tta,
    Vote,
    detector_options,
)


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
    from rich.text import Text

    from edge.camera.open import open_source
    from edge.console import console, live_view
    from edge.detector import Detector
    from edge.flight import Flight
    from edge.profile import load_profile
    from edge.stopping import stop_on_signals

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
    }
    for name, value in detector_options(locals()).items():
        flags["detector", name] = f"--{name.replace('_', '-')}", value
    settings = load_profile(profile, flags)
    with ExitStack() as stack:
        # The camera first, so that its process starts while the model loads.
        camera = stack.enter_context(closing(open_source(settings.camera)))
        detector = stack.enter_context(Detector(**settings.detector.model_dump()))
        flight = Flight(settings, detector, stack)
        console.print(f"Detecting with {detector}, and publishing to {settings.mavlink.url}.")
        if not (settings.camera.hfov or settings.camera.calibration or settings.camera.follow_zoom):
            console.print("Objects will have no position until --hfov is given.", style="yellow")
        stack.enter_context(live_view(lambda: Text(str(flight))))
        flight.fly(camera, stack.enter_context(stop_on_signals(duration)))
