"""What a run's crops are made of."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from edge.console import console
from edge.errors import UserError
from edge.labels import map_labels
from trainer.data.dataset import Sample
from trainer.data.rendered import render_samples
from trainer.models.spec import ModelSpec
from trainer.training.crops import Source
from trainer.training.cutouts import MIN_HEIGHT, cut_out_people
from trainer.training.hardware import Hardware
from trainer.training.mining import false_alarms
from trainer.training.paste import Paster
from trainer.training.recipe import Recipe

RENDERED_FRAMES = 160
UNLABELLED_SHARE = 0.25


def crop_sources(
    train: Sequence[Sample],
    unlabelled: Sequence[Sample],
    miner: nn.Module | None,
    spec: ModelSpec,
    recipe: Recipe,
    folder: Path,
    hardware: Hardware,
) -> list[Source]:
    """`miner` is the network whose false alarms are shown more often."""
    real, sources = 1 - recipe.rendered_share, []
    if recipe.rendered_share:
        place = folder / "rendered" / str(hardware.rank)
        sources.append(
            Source(render_samples(place, RENDERED_FRAMES, spec.labels), recipe.rendered_share)
        )
    if unlabelled:
        sources.append(Source(unlabelled, UNLABELLED_SHARE * real))
    if miner and len(spots := false_alarms(miner, spec, train, hardware)):
        console.print(f"Mined {len(spots)} false alarms.")
        sources.append(Source(train, recipe.hard_negatives * real, spots))
    return [Source(train, max(1 - sum(each.share for each in sources), 0)), *sources]


def paster(train: Sequence[Sample], spec: ModelSpec, recipe: Recipe) -> Paster | None:
    if not recipe.pasted_share:
        return None
    (class_id,) = map_labels(["pedestrian"], spec.labels)
    if not (cutouts := cut_out_people(train, class_id)):
        raise UserError(
            f"No person of {MIN_HEIGHT} px or more stands alone in the training images. "
            "Drop --pasted-share."
        )
    console.print(f"Cut out {len(cutouts)} people to paste.")
    return Paster(cutouts, class_id)
