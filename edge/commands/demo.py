"""`skyspot demo`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.commands.ground import Out, Port
from edge.commands.options import Model, NoBrowser, Record
from edge.stopping import beside, stop_on_signals

LOOPBACK = "127.0.0.1"
VIEW_WIDTH, VIEW_RATE = 960, 8


def demo(
    video: Annotated[
        Path | None, Argument(help="Play this in place of the rendered scene.")
    ] = None,
    duration: Annotated[float, Option(min=0, help="Seconds to fly.")] = 75,
    out: Out = None,
    record: Record = None,
    model: Model = None,
    port: Port = None,
    no_browser: NoBrowser = False,
) -> None:
    """Fly a survey with no hardware: drone, detector, autopilot and ground, over loopback."""
    import cv2
    from rich.console import Group
    from rich.text import Text

    from edge.arrays import Frame
    from edge.camera.playback import play_video
    from edge.console import console, live_view
    from edge.detector import Detector
    from edge.flight import Flight
    from edge.ground.server import PageServer
    from edge.ground.site import Site
    from edge.ground.situation import Situation
    from edge.ground.station import Station, open_browser
    from edge.ground.view import render
    from edge.mavlink.transport import Udp
    from edge.profile import CameraSettings, LinkSettings, Profile, RecordSettings
    from edge.service.mission import start_recording
    from edge.sim.autopilot import SimulatedAutopilot
    from edge.sim.drone import HFOV, SimulatedDrone
    from edge.sim.scene import make_scene
    from edge.video import Annotator

    drone, site = SimulatedDrone(make_scene(0)), Site(Situation(), camera=b"")
    site.backdrop = None if video else drone.backdrop()

    def show(picture: Frame) -> None:
        site.camera = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()

    with ExitStack() as stack:
        camera = stack.enter_context(closing(play_video(video) if video else drone.camera()))
        detector = stack.enter_context(Detector(model))
        companion, ground = (
            stack.enter_context(closing(Udp(LOOPBACK, 0, listen=True))) for _ in range(2)
        )
        radio = stack.enter_context(closing(Udp(LOOPBACK, ground.port, listen=False)))
        server = stack.enter_context(closing(PageServer(site, LOOPBACK, port)))
        station = Station(ground, site, out, stack)
        console.print(f"Flying over {video or 'a rendered scene'} with {detector}.")
        console.print(f"The map is at {server.url} and Ctrl-C stops.")
        if not no_browser:
            open_browser(server.url)
        # The simulated flight says nothing of where a video was taken, so that gets no lens.
        profile = Profile(
            camera=CameraSettings(hfov=None if video else HFOV),
            mavlink=LinkSettings(url=f"udpout:{LOOPBACK}:{companion.port}"),
            record=RecordSettings(folder=record or ""),
        )
        on_board: list[Flight] = []
        stack.enter_context(
            live_view(
                lambda: Group(
                    *(Text(f"On board: {each.counts}") for each in on_board), render(site.situation)
                )
            )
        )
        drone.take_off()
        stack.enter_context(beside(station.listen))
        stack.enter_context(beside(SimulatedAutopilot(drone, companion, radio).serve))
        on_board.append(flight := Flight(profile, detector, stack))
        start_recording(flight, stack)
        flight.watch(Annotator(show, flight.atlas.kinds.names, VIEW_WIDTH, VIEW_RATE), stack)
        flight.fly(camera, stack.enter_context(stop_on_signals(duration)))
