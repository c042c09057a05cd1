"""Holding out validation data by clip, since neighbouring frames are near copies."""

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from edge.errors import UserError, suggest
from trainer.data.dataset import UNSPLIT, Dataset, Sample

HELD_OUT_SHARE = 0.2
MAX_HELD_OUT = 1000
CLIP_PATTERNS = (
    r"frame_(\d{14})_",  # AU-AIR: the recording's start
    r"(\d{7})_\d{5}_d_",  # VisDrone: the sequence
    r"(.*?)\d+\D*$",  # all before the last number
)


def _original_name(path: Path) -> str:
    """Without the suffix that Roboflow gives each augmented copy."""
    return re.sub(r"(_[a-zA-Z]+)?\.rf\.\w+$", "", path.stem)


def clip_of(path: Path) -> str:
    name = _original_name(path)
    found = next(filter(None, (re.match(pattern, name) for pattern in CLIP_PATTERNS)), None)
    return found[1].rstrip("_-. ") if found else name


def training_splits(
    dataset: Dataset, val_clips: Sequence[str] = ()
) -> tuple[list[Sample], list[Sample]]:
    """The samples to train on and to validate on."""
    train = dataset.splits.get("train", []) + dataset.splits.get(UNSPLIT, [])
    if not train:
        raise UserError(
            f"The dataset has no training split, only: {', '.join(dataset.splits)}. "
            "Give the folder that holds all the splits."
        )
    if "val" in dataset.splits and not val_clips:
        return train, dataset.splits["val"]
    held = set(of_clips(train, val_clips) if val_clips else _hold_out(train))
    if not 0 < len(held) < len(train):
        raise UserError("There are too few images to both train and validate. Add more.")
    return [each for each in train if each not in held], [each for each in train if each in held]


def of_clips(samples: Sequence[Sample], clips: Sequence[str]) -> list[Sample]:
    known = {clip_of(sample.path) for sample in samples}
    if missing := sorted(set(clips) - known):
        raise UserError(
            f"The dataset has no clip '{missing[0]}'. {suggest(missing[0], sorted(known)[:20])}"
        )
    return [sample for sample in samples if clip_of(sample.path) in clips]


def _hold_out(samples: Sequence[Sample]) -> list[Sample]:
    wanted = min(max(round(len(samples) * HELD_OUT_SHARE), 1), MAX_HELD_OUT)
    clips: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        clips[f"{sample.path.parent.name}/{clip_of(sample.path)}"].append(sample)
    held: list[Sample] = []
    for name in sorted(clips, key=lambda name: zlib.crc32(name.encode())):
        if len(held) < wanted and len(held) + len(clips[name]) <= len(samples) / 2:
            held += clips[name]
    if len(held) >= wanted / 2:
        return held
    # Nearly all is one clip. Its last stretch shares the least with the rest.
    longest = max(clips.values(), key=len)
    names = sorted(
        {_original_name(each.path) for each in longest}, key=lambda name: (len(name), name)
    )
    last = set(names[-max(round(len(names) * HELD_OUT_SHARE), 1) :])
    return [each for each in longest if _original_name(each.path) in last]


def evaluation_split(dataset: Dataset, name: str | None) -> list[Sample]:
    """The named split; by default val, or the whole dataset if it has no val."""
    if name is None:
        return dataset.splits.get("val") or dataset.splits.get("test") or dataset.samples
    if name not in dataset.splits:
        raise UserError(f"The dataset has no split '{name}'. {suggest(name, dataset.splits)}")
    return dataset.splits[name]
