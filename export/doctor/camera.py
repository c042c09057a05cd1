"""The camera's real rate and size, from the service if that holds it."""

import re
import time
from contextlib import closing, suppress
from typing import NamedTuple

from edge.errors import UserError
from edge.profile import CameraSettings
from edge.service.status import ServiceStatus
from export.doctor.findings import Finding, failed, ok, warning

WATCH_SECONDS, OPENING_SECONDS = 2.0, 20.0
ENOUGH = 0.8  # of the rate that was asked for
SLOWEST_FPS = 4.0  # below it, tracks do not hold
BLACK = "Take off the lens cap, and check the exposure."


class Feed(NamedTuple):
    fps: float = 0
    size: tuple[int, int] | None = None  # width, height
    fault: str = ""
    is_black: bool = False


def feed_of_service(status: ServiceStatus) -> Feed:
    fault, is_black = status.faults.get("camera", ""), status.state == "black picture"
    size = (status.frame_size[0], status.frame_size[1]) if status.frame_size else None
    return Feed(status.camera_fps, size, fault, is_black)


def watch(settings: CameraSettings) -> Feed:
    from edge.camera.open import open_source
    from edge.survey import is_black

    seen, size, deadline = [], None, time.monotonic() + OPENING_SECONDS
    black = True
    try:
        with closing(open_source(settings)) as source, suppress(EOFError):
            while time.monotonic() < deadline:
                if capture := source.newest(0.1):
                    if size is None:
                        deadline = time.monotonic() + WATCH_SECONDS
                    seen.append((capture.time, capture.number))
                    size = capture.frame.shape[1], capture.frame.shape[0]
                    black = black and is_black(capture.frame)
    except UserError as error:
        return Feed(fault=str(error))
    if len(seen) < 2:
        return Feed(size=size)
    # The first frames may have waited in the driver, and come in a burst.
    (began, first), (ended, last) = seen[len(seen) // 4], seen[-1]
    return Feed((last - first) / (ended - began), size, is_black=black)


def camera(settings: CameraSettings, feed: Feed) -> Finding:
    if feed.fault:
        return failed("The camera gives no frames.", feed.fault)
    if not (feed.size and feed.fps):
        return failed("The camera gives no stream of frames.", "Check its cable and camera.source.")
    found, fps = f"{feed.size[0]}×{feed.size[1]} at {feed.fps:.1f} frames a second", feed.fps
    if feed.is_black:
        return failed(f"{found}, but the picture is black.", BLACK, fps=fps)
    # Only these are asked for a mode. Others are held to the profile only where it names one.
    is_asked = bool(re.match(r"(usb:)?\d+$|csi(:\d+)?$|/dev/", settings.source, re.IGNORECASE))
    wanted = settings.fps if is_asked or "fps" in settings.model_fields_set else None
    if fps < (wanted * ENOUGH if wanted else SLOWEST_FPS):
        return failed(
            f"{found}, where {wanted or SLOWEST_FPS:g} are needed.",
            "Choose a mode that the camera has (`v4l2-ctl --list-formats-ext`), use a USB 3 port "
            "or a better link, and give it more light or a shorter exposure.",
            fps=fps,
        )
    has_size = is_asked or "width" in settings.model_fields_set
    if has_size and feed.size != (settings.width, settings.height):
        return warning(
            f"{found}, but the profile says {settings.width}×{settings.height}.",
            "Correct camera.width and camera.height, which choose the engine.",
            fps=fps,
        )
    return ok(f"{found}.", fps=fps)
