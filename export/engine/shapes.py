"""Which engines a flight needs: one for each input shape that its frames and views come to."""

import os
from collections.abc import Sequence
from pathlib import Path

from edge.bundle import Bundle
from edge.footage import video_frames
from edge.images import is_image, list_images, read_image
from edge.inference.fit import Shape
from edge.profile import CameraSettings
from edge.reference import shapes_holding
from edge.voting.views import parse_views


def frame_shape(camera: CameraSettings) -> Shape:
    """A recording's own size, or else the profile's. A live camera is left to whoever holds it."""
    path, frame = Path(camera.source), None
    if os.path.isdir(camera.source):
        frame = next(map(read_image, list_images(path)), None)
    elif os.path.isfile(camera.source):
        frame = read_image(path) if is_image(path) else next(video_frames(path), None)
    return (camera.height, camera.width) if frame is None else (frame.shape[0], frame.shape[1])


def engine_shapes(
    bundle: Bundle, frames: Sequence[Shape], tta: str | Sequence[str] | None
) -> list[Shape]:
    seen = [
        (each.warp(frame)[1] if each.warp else frame, each.view)
        for frame in frames
        for each in parse_views(tta).values()
    ]
    return list(dict.fromkeys(shapes_holding(*each, bundle.manifest.input)[0] for each in seen))
