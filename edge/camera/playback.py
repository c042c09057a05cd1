"""Videos and folders, played once at their own rate."""

from pathlib import Path

import cv2

from edge.arrays import Frame
from edge.camera.source import Pace, Ring
from edge.console import console
from edge.errors import UserError
from edge.footage import open_video
from edge.images import list_images, read_image

FALLBACK_RATE = 30.0


def play_video(path: Path) -> Ring:
    capture = open_video(path)
    rate = capture.get(cv2.CAP_PROP_FPS)
    pace = Pace(rate if 0 < rate <= 1000 else FALLBACK_RATE)
    slots: dict[int, Frame] = {}

    def read(slot: int) -> Frame | None:
        decoded, frame = capture.read(slots.get(slot))
        if not decoded and not slots:
            raise UserError(f"{path} holds no frame that OpenCV can decode. Check the file.")
        if not decoded:
            return None
        slots[slot] = frame
        pace.wait()
        return frame

    return Ring(read, capture.release)


def play_images(path: Path, rate: float) -> Ring:
    files = list_images(path) if path.is_dir() else [path]
    if not files:
        raise UserError(f"{path} holds no images. Check the path.")
    remaining, pace = iter(files), Pace(rate)

    def read(_: int) -> Frame | None:
        for file in remaining:
            try:
                frame = read_image(file)
            except UserError as error:
                if len(files) == 1:
                    raise
                console.print(f"Skipped: {error}", style="yellow")
                continue
            pace.wait()
            return frame
        return None

    return Ring(read)
