"""Finding the background that a network takes for objects."""

from collections.abc import Sequence

import numpy as np
from torch import nn

from edge.arrays import Array
from edge.boxes import areas, intersection
from edge.console import with_progress
from edge.images import read_image
from trainer.data.dataset import Sample
from trainer.models.spec import ModelSpec
from trainer.predict import predict
from trainer.training.hardware import Hardware

MIN_SCORE = 0.1
MAX_OVERLAP = 0.1
MAX_IMAGES, SPOTS_AN_IMAGE = 2000, 8


def false_alarms(
    network: nn.Module, spec: ModelSpec, samples: Sequence[Sample], hardware: Hardware
) -> Array:
    """Rows of (image index, x, y) for the strongest boxes that touch no label or ignored region."""
    spots = [np.empty((0, 3))]
    for index in with_progress(
        range(0, len(samples), -(-len(samples) // MAX_IMAGES)), "Mining false alarms"
    ):
        sample = samples[index]
        found = predict(network, spec, read_image(sample.path), hardware, MIN_SCORE).xyxy
        known = np.concatenate([sample.boxes, sample.ignored, sample.others])
        clear = intersection(found[:, None], known).max(axis=1, initial=0) < MAX_OVERLAP * areas(
            found
        )
        centres = found[clear][:SPOTS_AN_IMAGE].reshape(-1, 2, 2).mean(axis=1)
        spots.append(np.column_stack([np.full(len(centres), index), centres]))
    return np.concatenate(spots)
