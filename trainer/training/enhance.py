"""Adding the weight-GAN to a trained detector."""

from dataclasses import replace
from pathlib import Path

from trainer.checkpoint import Checkpoint, RunState
from trainer.models.build import plain_network
from trainer.models.weight_gan import EnhancedNetwork
from trainer.training.gan import make_crop_set, train_generator
from trainer.training.hardware import Hardware
from trainer.training.loop import Job, train

FOLDER = "weight-gan"


def train_enhanced(
    detector: Checkpoint, job: Job, steps: int, hardware: Hardware
) -> tuple[Path, RunState]:
    """Train the GAN on crops, then the refiner through the ordinary loop, in its own folder."""
    spec = job.header.spec.model_copy(update={"weight_gan": True})
    network = EnhancedNetwork(plain_network(detector.network()), spec).to(hardware.device).eval()
    crops = make_crop_set(network.detector, job.train, job.recipe.seed)
    network.generator = train_generator(crops, steps, job.recipe.seed)
    settings = {
        "steps": steps,
        "minutes": None,
        "optimiser": "adamw",
        "learning_rate": 1e-3,
        "validations": 1,
        "hard_negatives": 0.0,
    }
    stage = replace(
        job,
        header=job.header.model_copy(update={"spec": spec}),
        recipe=job.recipe.model_copy(update=settings),
        folder=job.folder / FOLDER,
        teacher=None,
        unlabelled=(),
        original=None,
    )
    return stage.folder, train(network, stage, hardware)
