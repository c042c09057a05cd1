"""`skyspot run`."""

from contextlib import ExitStack, closing
from typing import Annotated

from typer import Argument, Option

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
    from edge.flight import FlightCounts, fly
    from edge.mavlink.publisher import Publisher
    from edge.profile import load_profile
    from edge.stopping import stop_on_signals

    flags = {
        ("camera", "source"): ("--source", source),
        ("mavlink", "url"): ("--mavlink", mavlink),
        ("mavlink", "budget"): ("--budget", budget),
    }
    for name, value in detector_options(locals()).items():
        flags["detector", name] = f"--{name.replace('_', '-')}", value
    settings, counts = load_profile(profile, flags), FlightCounts()
    with ExitStack() as stack:
        # The camera first, so that its process starts while the model loads.
        camera = stack.enter_context(closing(open_source(settings.camera)))
        detector = stack.enter_context(Detector(**settings.detector.model_dump()))
        publisher = stack.enter_context(closing(Publisher(settings.mavlink, detector.labels)))
        console.print(f"Detecting with {detector}, and publishing to {settings.mavlink.url}.")
        link = publisher.link
        stack.enter_context(
            live_view(
                lambda: Text(
                    f"{counts}; {link.sent_bytes} bytes sent as {link.system}/{link.component}"
                )
            )
        )
        fly(camera, detector, publisher, stack.enter_context(stop_on_signals(duration)), counts)
