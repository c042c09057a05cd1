"""A dataset as small tar shards, for a training machine that takes little at a time."""

import io
import os
import tarfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2

from edge.console import with_progress
from edge.images import read_image
from trainer.data.convert import named, new_folder, visdrone_rows
from trainer.data.dataset import Dataset, Sample
from trainer.data.visdrone import CLASS_FILE

TAR_OVERHEAD = 4096  # for one member: its headers and padding, generously


def _shrunk(sample: Sample, long_side: int, quality: int) -> tuple[bytes, Sample]:
    scale = min(long_side / max(sample.width, sample.height), 1)
    width, height = max(round(sample.width * scale), 1), max(round(sample.height * scale), 1)
    pixels = cv2.resize(read_image(sample.path), (width, height), interpolation=cv2.INTER_AREA)
    factor = (width / sample.width, height / sample.height) * 2
    boxes, ignored, others = (
        each * factor for each in (sample.boxes, sample.ignored, sample.others)
    )
    encoded = cv2.imencode(".webp", pixels, [cv2.IMWRITE_WEBP_QUALITY, quality])[1].tobytes()
    return encoded, Sample(sample.path, width, height, boxes, sample.class_ids, ignored, others)


def _members(dataset: Dataset, long_side: int, quality: int) -> Iterator[dict[str, bytes]]:
    """Files that must stay together: an image and its labels."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for split, samples in dataset.splits.items():
            shrunk = pool.map(partial(_shrunk, long_side=long_side, quality=quality), samples)
            for (name, _), (picture, sample) in zip(
                named(samples), with_progress(shrunk, split, len(samples)), strict=True
            ):
                yield {
                    f"{split}/images/{name.stem}.webp": picture,
                    f"{split}/annotations/{name.stem}.txt": "\n".join(
                        visdrone_rows(sample, len(dataset.labels))
                    ).encode(),
                }


def pack(dataset: Dataset, out: Path, long_side: int, quality: int, shard_bytes: int) -> int:
    """Returns the count of shards. Any of them, unpacked together, are a VisDrone dataset."""
    classes = {
        f"{split}/{CLASS_FILE}": "\n".join(dataset.labels).encode() for split in dataset.splits
    }
    shard, count, size = {}, 0, 0  # type: ignore[var-annotated]
    with new_folder(out) as root:
        root.mkdir()
        for files in _members(dataset, long_side, quality):
            more = sum(len(each) + TAR_OVERHEAD for each in files.values())
            if shard and size + more + 2 * tarfile.RECORDSIZE > shard_bytes:
                _write(root / f"shard{count:03}.tar", classes | shard)
                shard, count, size = {}, count + 1, 0
            shard, size = shard | files, size + more
        _write(root / f"shard{count:03}.tar", classes | shard)
    return count + 1


def _write(path: Path, files: dict[str, bytes]) -> None:
    with tarfile.open(path, "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
