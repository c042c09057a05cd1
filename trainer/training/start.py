"""The network, teacher and unlabelled frames that a run starts from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from edge.errors import UserError
from edge.images import list_images
from edge.validation import from_options
from trainer.checkpoint import SHIPPED_WEIGHTS, WEIGHTS_BY_BACKBONE, Checkpoint, load_checkpoint
from trainer.data.audit import warn_of_problems, without_broken_images
from trainer.data.collect import Collector
from trainer.data.dataset import Dataset, Sample
from trainer.data.load import load_dataset
from trainer.data.split import training_splits
from trainer.models.backbones import LEARNS_FROM, Trunk
from trainer.models.build import Network, build_network, plain_network
from trainer.models.spec import ModelSpec
from trainer.models.transfer import transfer


def training_data(
    path: Path, val_clips: Sequence[str] = ()
) -> tuple[Dataset, list[Sample], list[Sample]]:
    """The dataset, with its samples to train on and to validate on."""
    data = without_broken_images(load_dataset(path))
    warn_of_problems(data)
    train, val = training_splits(data, val_clips)
    for name, split in ("training", train), ("validation", val):
        if not any(len(sample.boxes) for sample in split):
            raise UserError(f"The {name} images have no boxes. Run `skyspot data check {path}`.")
    return data, train, val


class Start(NamedTuple):
    network: Network
    spec: ModelSpec
    terms: tuple[str, ...]  # of the data that it has learnt from so far
    is_trained: bool
    original: Trunk | None = None  # whose features a new, faster backbone must first learn to give


def first_network(start: str | None, seed: int, **wanted: Any) -> Start:
    """`start` is shipped, imagenet, random or a checkpoint; `wanted` holds the spec's options."""
    torch.manual_seed(seed)
    if wanted.get("architecture") == "fpn":
        wanted["backbone"] = wanted.get("backbone") or "resnet18"
    spec = from_options(ModelSpec, **wanted)
    is_shipped_kind = spec.architecture == "flight" and spec.backbone in WEIGHTS_BY_BACKBONE
    start = start or ("shipped" if is_shipped_kind else "imagenet")
    if start in ("imagenet", "random"):
        network = build_network(spec, pretrained=start == "imagenet")
        slimmed = start == "imagenet" and spec.backbone in LEARNS_FROM
        return Start(network, spec, (), False, Trunk("mobilenetv4", True) if slimmed else None)

    shipped = WEIGHTS_BY_BACKBONE.get(wanted.get("backbone") or "", SHIPPED_WEIGHTS)
    source = load_checkpoint(shipped if start == "shipped" else Path(start))
    stored = source.header.spec
    slimmed = stored.backbone in LEARNS_FROM.get(wanted.get("backbone") or "", ())
    if slimmed:
        stored = stored.model_copy(update={"backbone": wanted["backbone"]})
    for name in "architecture", "backbone":
        if wanted.get(name) not in (None, getattr(stored, name)):
            raise UserError(
                f"--from {start} has the {name} {getattr(stored, name)}. Drop --{name}, "
                "or use --from imagenet."
            )
    spec = stored.model_copy(
        update={
            "labels": spec.labels,
            "size": wanted.get("size") or stored.size,
            "weight_gan": False,
        }
    )
    original = plain_network(source.network()).trunk if slimmed else None
    return Start(transfer(source, spec), spec, source.header.terms, True, original)


def backbone_of_run(folder: Path) -> str | None:
    """Of a run that began from shipped weights, so that it outlasts a change of the default."""
    last = folder / "last.safetensors"
    backbone = load_checkpoint(last).header.spec.backbone if last.exists() else None
    return backbone if backbone in WEIGHTS_BY_BACKBONE else None


def load_teacher(path: Path, student: ModelSpec) -> Checkpoint:
    teacher = load_checkpoint(path)
    spec = teacher.header.spec
    if (spec.architecture, spec.labels) != (student.architecture, student.labels):
        raise UserError(
            f"The teacher {path} must have the student's architecture ({student.architecture}) and "
            "classes. Train it on this dataset with a larger --backbone."
        )
    return teacher


def unlabelled_samples(folder: Path) -> list[Sample]:
    """Each image as one ignored region, so that only the teacher speaks for it."""
    collector = Collector()
    sizes = {path: size for path in list_images(folder) if (size := collector.image_size(path))}
    if not sizes:
        raise UserError(f"{folder} holds no readable image. Check --unlabelled.")
    return [
        Sample(path, *size, ignored=np.array([[0, 0, *size]], np.float32))
        for path, size in sizes.items()
    ]
