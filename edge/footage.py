"""Frames from files, read in order and with none dropped."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2

from edge.ahead import ahead, prefetched
from edge.arrays import Frame
from edge.errors import UserError
from edge.images import is_image, natural_order, read_image

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".avi", ".mkv", ".m4v", ".ts", ".webm", ".mpg"})

# FFmpeg would print its own complaints beside our one message.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


def silence_opencv() -> None:
    # OpenCV 4.6 has it at the top level, and 5 only in utils.
    (getattr(cv2, "setLogLevel", None) or cv2.utils.logging.setLogLevel)(0)


def open_video(path: Path) -> cv2.VideoCapture:
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check the path.")
    silence_opencv()
    # An absolute path cannot be taken for a URL or a pipeline.
    capture = cv2.VideoCapture(str(path.absolute()))
    # FFmpeg would play any text file as terminal art.
    if not capture.isOpened() or int(capture.get(cv2.CAP_PROP_FOURCC)) == int.from_bytes(
        b"ansi", "little"
    ):
        raise UserError(f"{path} is not an image or video that OpenCV can read. Check the file.")
    return capture


def video_frames(path: Path, wanted: Collection[int] | None = None) -> Iterator[Frame]:
    """Every frame, or those whose numbers are in `wanted`."""
    capture, number = open_video(path), 0
    last = max(wanted, default=-1) if wanted is not None else float("inf")
    try:
        while number <= last and capture.grab():
            if wanted is None or number in wanted:
                decoded, frame = capture.retrieve()
                if not decoded:
                    raise UserError(f"Frame {number} of {path} is damaged. Check the file.")
                yield frame
            number += 1
    finally:
        capture.release()
    if not number and last >= 0:
        raise UserError(f"{path} holds no frame that OpenCV can decode. Check the file.")


def video_length(path: Path) -> int:
    capture = open_video(path)
    count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    if count <= 0:  # a recording that was cut off has no index
        count = sum(1 for _ in iter(capture.grab, False))
    capture.release()
    return count


def list_footage(path: Path) -> list[Path]:
    """The file itself, or the images and videos below a folder."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return [path]
    visible = (each for each in path.rglob("*") if not each.name.startswith(".") and each.is_file())
    if files := [
        each for each in visible if is_image(each) or each.suffix.lower() in VIDEO_SUFFIXES
    ]:
        return sorted(files, key=natural_order)
    raise UserError(f"{path} holds no image or video. Check the path.")


class Origin(NamedTuple):
    file: Path
    number: int
    shape: tuple[int, ...]


class Footage:
    """The frames of many files. One bad file must not cost the results of the others."""

    def __init__(self, files: Iterable[Path], on_video: Callable[[], None]) -> None:
        self._files, self._on_video = files, on_video
        self.origins: deque[Origin] = deque()
        self.failures: list[str] = []

    def __iter__(self) -> Iterator[Frame]:
        for opened in ahead(_open, self._files):
            try:
                file, frames = opened.result()
                if not is_image(file):
                    self._on_video()
                for number, frame in enumerate(frames):
                    self.origins.append(Origin(file, number, frame.shape))
                    yield frame
            except UserError as error:
                self.failures.append(str(error))


def _open(file: Path) -> tuple[Path, Iterable[Frame]]:
    return file, [read_image(file)] if is_image(file) else prefetched(video_frames(file))
