"""The sample-balance paper's Tables 2 to 4, from runs of equal length."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from edge.console import console
from edge.files import write_atomically
from edge.images import read_image
from trainer.checkpoint import load_checkpoint
from trainer.evaluation.evaluation import Evaluation
from trainer.models.build import Network, plain_network
from trainer.predict import predict
from trainer.training.enhance import train_enhanced
from trainer.training.gan import crop_accuracy, make_crop_set, train_generator
from trainer.training.hardware import Hardware
from trainer.training.loop import Job, train

Figures = dict[str, float]
Table = dict[str, list[Figures]]  # for each row, one set of figures for each seed


@dataclass(frozen=True)
class Ablation:
    """Each run has its own folder below the job's, so a stopped ablation continues."""

    first_network: Callable[[int], Network]
    job: Job
    gan_steps: int
    hardware: Hardware

    def run(self, seeds: Sequence[int], ks: Sequence[int]) -> dict[str, Table]:
        def over_seeds(assigner: str, k: int = 9, gan: bool = False) -> list[Figures]:
            return [self._detector_figures(self._job(assigner, k, seed), gan) for seed in seeds]

        methods = {
            "ATSS": over_seeds("atss"),
            "Sample balance": over_seeds("balance"),
            "ATSS + weight-GAN": over_seeds("atss", gan=True),
            "Sample balance + weight-GAN": over_seeds("balance", gan=True),
            "Task-aligned": over_seeds("aligned"),
        }
        jobs = [self._job("balance", 9, seed) for seed in seeds]
        crops = [_remembered(job.folder / "crops.json", self._crop_figures, job) for job in jobs]
        return {
            "Detectors, by the official protocol (the paper's Table 4)": methods,
            "Sample balance by k (Table 3)": {f"k = {k}": over_seeds("balance", k) for k in ks},
            "Top-1 accuracy on small crops (Table 2)": {
                name: [{"accuracy": each[name]} for each in crops] for name in crops[0]
            },
        }

    def _job(self, assigner: str, k: int, seed: int) -> Job:
        recipe = self.job.recipe.model_copy(update={"assigner": assigner, "k": k, "seed": seed})
        return replace(
            self.job, recipe=recipe, folder=self.job.folder / f"{assigner}-k{k}-seed{seed}"
        )

    def _detector_figures(self, job: Job, gan: bool) -> Figures:
        console.print(f"{job.folder.name}{' with the weight-GAN' * gan}", style="bold")
        train(self.first_network(job.recipe.seed), job, self.hardware)

        def measure(job: Job) -> Figures:
            folder = (
                train_enhanced(load_checkpoint(job.folder), job, self.gan_steps, self.hardware)[0]
                if gan
                else job.folder
            )
            checkpoint = load_checkpoint(folder)
            network, spec = checkpoint.network().to(self.hardware.device), checkpoint.header.spec
            found = [
                predict(network, spec, read_image(each.path), self.hardware) for each in job.val
            ]
            figures = Evaluation(job.val, found, spec.labels, 0.5).figures
            commonest, scores = max(figures["classes"].items(), key=lambda each: each[1]["boxes"])
            official = {name: figures["visdrone"][name] for name in ("AP", "AP50", "AP75", "AR500")}
            return official | {"COCO AP": figures["coco"]["AP"], f"{commonest} AP": scores["AP"]}

        return _remembered(
            job.folder / f"figures{f'-gan{self.gan_steps}' * gan}.json", measure, job
        )

    def _crop_figures(self, job: Job) -> Figures:
        detector, seed = (
            plain_network(load_checkpoint(job.folder).network()).to(self.hardware.device),
            job.recipe.seed,
        )
        train_set, val_set = (
            make_crop_set(detector, split, seed) for split in (job.train, job.val)
        )
        features = {
            "Small crops as they are": (train_set.small, val_set.small),
            "Plain upscaling": (train_set.upscaled, val_set.upscaled),
        }
        for name, weighted in ("Unweighted GAN", False), ("Weight-GAN", True):
            generator = train_generator(train_set, self.gan_steps, seed, weighted)
            features[name] = generator(train_set.small), generator(val_set.small)
        count = len(job.header.spec.labels)
        return {
            name: crop_accuracy(a, train_set.class_ids, b, val_set.class_ids, count)
            for name, (a, b) in features.items()
        }


def _remembered(path: Path, measure: Callable[[Job], Figures], job: Job) -> Any:
    if not path.exists():
        write_atomically(path, json.dumps(measure(job)).encode())
    return json.loads(path.read_bytes())


def as_rows(table: Table) -> list[list[str]]:
    """Each figure as its mean over the seeds ± half their range."""

    def cell(values: list[float]) -> str:
        return f"{fmean(values):.2f}" + (
            f" ± {(max(values) - min(values)) / 2:.2f}" if values[1:] else ""
        )

    names = list(next(iter(table.values()))[0])
    return [
        ["", *names],
        *(
            [row, *(cell([each[name] for each in seeds]) for name in names)]
            for row, seeds in table.items()
        ),
    ]
