"""`skyspot demo`."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.commands.ground import Out
from edge.commands.options import Model, NoBrowser
from edge.stopping import Stop, stop_on_signals

LOOPBACK = "127.0.0.1"


def demo(
    video: Annotated[
        Path | None, Argument(help="Play this in place of the rendered scene.")
    ] = None,
    duration: Annotated[float, Option(min=0, help="Seconds to fly.")] = 45,
    out: Out = None,
    model: Model = None,
    no_browser: NoBrowser = False,
) -> None:
    """Fly the whole chain with no hardware: drone, detector, autopilot and ground, over loopback."""
    from rich.console import Group
    from rich.text import Text

    from edge.camera.playback import play_video
    from edge.console import console, live_view
    from edge.detector import Detector
    from edge.flight import FlightCounts, fly
    from edge.ground.output import ReportFile
    from edge.ground.receiver import Receiver
    from edge.ground.view import render
    from edge.mavlink.publisher import Publisher
    from edge.mavlink.transport import Udp
    from edge.profile import LinkSettings
    from edge.sim.autopilot import SimulatedAutopilot
    from edge.sim.drone import SimulatedDrone
    from edge.sim.scene import make_scene

    drone, counts = SimulatedDrone(make_scene(0)), FlightCounts()
    with ExitStack() as stack:
        camera = stack.enter_context(closing(play_video(video) if video else drone.camera()))
        detector = stack.enter_context(Detector(model))
        companion, ground = (
            stack.enter_context(closing(Udp(LOOPBACK, 0, listen=True))) for _ in range(2)
        )
        radio = stack.enter_context(closing(Udp(LOOPBACK, ground.port, listen=False)))
        receiver = Receiver(ground, stack.enter_context(closing(ReportFile(out))) if out else None)
        console.print(f"Flying over {video or 'a rendered scene'} with {detector}. Ctrl-C stops.")
        stack.enter_context(live_view(lambda: Group(Text(f"On board: {counts}"), render(receiver))))
        stack.enter_context(_beside(receiver.listen))
        stack.enter_context(_beside(SimulatedAutopilot(drone, companion, radio).serve))
        link = LinkSettings(url=f"udpout:{LOOPBACK}:{companion.port}")
        publisher = stack.enter_context(closing(Publisher(link, detector.labels)))
        fly(camera, detector, publisher, stack.enter_context(stop_on_signals(duration)), counts)


@contextmanager
def _beside(work: Callable[[Stop], None]) -> Iterator[None]:
    stop = Stop()
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(work, stop)
        try:
            yield
        finally:
            stop.ask()
        outcome.result()
