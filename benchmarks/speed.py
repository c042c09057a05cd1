"""From a 1080p frame to boxes: `Detector()` beside each OpenVINO export of Ultralytics' models.

    python -m benchmarks.speed IMAGES [BUNDLE…]

The peers are untrained, so they find nothing and are spared the work after the network.
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.common import WORK, alternate, untrained_yolo
from edge import Detector
from edge.images import list_images, read_image

PEERS = {"yolo26n": (736, 1280), "yolo11n": (736, 1280), "yolo26s": (384, 640)}
EXPORTS = {"float": {}, "int8": {"quantize": 8}, "int8, no NMS": {"quantize": 8, "nms": False}}


def peer(name: str, export: str, frames: list[np.ndarray]) -> Callable[[int], Any]:
    from ultralytics import YOLO

    folder = WORK / f"{name}-{list(EXPORTS).index(export)}_openvino_model"
    if not folder.exists():
        (WORK / "images").mkdir(parents=True, exist_ok=True)
        for index, frame in enumerate(frames[:4]):
            cv2.imwrite(str(WORK / "images" / f"{index}.jpg"), frame)
        (WORK / "data.yaml").write_text(f"path: {WORK}\ntrain: images\nval: images\nnc: 10\n")
        options = EXPORTS[export] | ({"data": str(WORK / "data.yaml")} if EXPORTS[export] else {})
        shutil.move(
            untrained_yolo(name).export(format="openvino", imgsz=PEERS[name], **options), folder
        )
    model = YOLO(folder, task="detect")
    return lambda index: model.predict(
        frames[index % len(frames)], imgsz=PEERS[name], verbose=False
    )


def full_hd_frames(images: Path) -> list[np.ndarray]:
    return [cv2.resize(read_image(each), (1920, 1080)) for each in list_images(images)[::7][:20]]


def main(images: Path, others: list[str]) -> None:
    frames, detector = full_hd_frames(images), Detector()
    jobs = {"Skyspot": lambda index: detector(frames[index % len(frames)])}
    for path, other in zip(others, map(Detector, others), strict=True):
        jobs[Path(path).name] = lambda index, other=other: other(frames[index % len(frames)])
    jobs |= {
        f"{name} {size[1]}×{size[0]}, {export}": peer(name, export, frames)
        for name, size in PEERS.items()
        for export in EXPORTS
    }
    times = alternate(jobs)
    print(
        f"Skyspot: {detector}, "
        f"{np.mean([len(detector(each)) for each in frames]):.0f} boxes a frame"
    )
    for name, each in times.items():
        ratio = np.median(each) / np.median(times["Skyspot"])
        print(
            f"{name:34} p50 {np.median(each):6.2f} ms   p99 {np.percentile(each, 99):6.2f} ms   "
            f"{ratio:.2f}×"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
