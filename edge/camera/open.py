"""From what the user typed to a source."""

import os
import sys
from pathlib import Path

from edge.camera.devices import live_device, without_password
from edge.camera.playback import play_images, play_video
from edge.camera.source import Source
from edge.errors import UserError
from edge.events import Events
from edge.images import is_image
from edge.profile import CameraSettings

KINDS = "a video, a folder, usb:0, csi:0, an rtsp:// URL or a GStreamer pipeline"


def is_stills(camera: CameraSettings) -> bool:
    path = os.path.expanduser(camera.source)
    return os.path.isdir(path) or (os.path.isfile(path) and is_image(Path(path)))


def open_source(
    camera: CameraSettings, events: Events | None = None, wait_for_device: bool = False
) -> Source:
    """With `events` to tell of it, a live camera that will not open is waited for."""
    if not camera.source:
        raise UserError(f"No source is set. Give --source: {KINDS}.")
    path = Path(os.path.expanduser(camera.source))
    if is_stills(camera):
        return play_images(path, camera.folder_fps)
    if os.path.isfile(path):
        return play_video(path)
    device = live_device(camera)
    if device is None:
        raise UserError(
            f"The source '{without_password(camera.source)}' does not exist. Give {KINDS}."
        )
    if sys.platform != "linux":
        raise UserError("Live cameras need Linux. On this system, give a video or a folder.")
    if device.is_absent() and not wait_for_device:
        raise UserError(
            f"There is no camera at {device.address}. "
            "Plug it in, give `run` --wait, or see which there are with: ls /dev/video*"
        )
    from edge.camera.live import LiveCamera

    return LiveCamera(device, camera.source, events)
