"""Finding and decoding still images."""

import re
from pathlib import Path

import cv2
import numpy as np

from edge.arrays import Frame
from edge.errors import UserError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})


def is_image(path: Path) -> bool:
    # macOS leaves "._name.jpg" files beside the real ones on memory cards.
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def list_images(folder: Path) -> list[Path]:
    """Every image below `folder`, with frame2 before frame10."""
    return sorted(filter(is_image, folder.rglob("*")), key=natural_order)


def natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]


def read_image(path: Path) -> Frame:
    """The image as 8-bit BGR, turned upright by its EXIF tag."""
    try:
        encoded = np.fromfile(path, np.uint8)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    image = cv2.imdecode(encoded, cv2.IMREAD_COLOR) if encoded.size else None
    if image is None:
        raise UserError(f"{path} is not a readable image. Replace or remove it.")
    return image
