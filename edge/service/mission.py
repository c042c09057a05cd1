"""What `skyspot run` does once it has its profile."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from rich.text import Text

from edge.camera.open import open_source
from edge.console import console, live_view
from edge.detector import Detector
from edge.errors import UserError
from edge.events import Event, Events
from edge.flight import Flight
from edge.profile import Profile
from edge.service.supervisor import Supervisor


def fly(profile: Profile, supervisor: Supervisor, duration: float | None, wait: bool) -> None:
    """`wait` is for device files, whose absence is more often a slip when a person has typed it."""
    events, stop, lens = Events(), supervisor.stop, profile.camera
    # The camera first, so that its process starts while the model loads.
    camera = supervisor.enter_context(closing(open_source(profile.camera, events, wait)))
    detector = supervisor.enter_context(Detector(**profile.detector.model_dump()))
    with supervisor.parts() as stack:
        is_tcp = profile.mavlink.url.lower().startswith("tcp:")
        flight = Flight(profile, detector, stack, events, wait or is_tcp)
        start_recording(flight, stack)
        _serve_status(flight, stack)
        _say(f"Detecting with {detector}, and publishing to {profile.mavlink.url}.")
        if not (lens.hfov or lens.calibration or lens.follow_zoom):
            _say("Objects will have no position until --hfov is given.", "yellow")
        events.listen(_print_event)
        stack.enter_context(_shown(flight))
        supervisor.watch(flight)
        stop.after(duration)
        flight.fly(camera, stop)
    if not (flight.counts.frames or stop.is_asked) and (fault := events.faults.get("camera")):
        raise UserError(f"The camera gave no frame: {fault.text}")


def start_recording(flight: Flight, stack: ExitStack) -> None:
    if flight.profile.record.folder:
        from edge.recording.recorder import record

        record(flight, flight.profile, flight.detector, stack)


def _serve_status(flight: Flight, stack: ExitStack) -> None:
    if sys.platform == "linux":
        from edge.service.describe import describe
        from edge.service.server import StatusServer
        from edge.service.status import socket_path

        answer = partial(describe, flight, flight.detector.bundle.file_hash())
        stack.enter_context(closing(StatusServer(socket_path(), answer)))


@contextmanager
def _shown(flight: Flight) -> Iterator[None]:
    with ExitStack() as view:
        view.enter_context(live_view(lambda: Text(str(flight))))
        yield
        try:
            view.close()
        except (OSError, SystemExit):
            # What cannot be written is dropped, or Python would fail on it as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def _print_event(event: Event) -> None:
    _say(f"{event.part.capitalize()}: {event.text}", "yellow" if event.is_fault else "")


def _say(text: str, style: str = "") -> None:
    # The output may go to the very disk that is full, and Rich exits on a pipe that has closed.
    with suppress(OSError, SystemExit):
        console.print(text, style=style)
