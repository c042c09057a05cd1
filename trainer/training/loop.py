"""A training run: steps, validation and checkpoints, within a budget."""

import copy
import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from torch import nn

from edge.console import console
from edge.errors import UserError
from trainer.checkpoint import Checkpoint, Header, RunState, load_checkpoint
from trainer.data.dataset import Sample
from trainer.models.backbones import Trunk
from trainer.training.batches import BatchMaker
from trainer.training.hardware import Hardware
from trainer.training.mimic import mimic
from trainer.training.monitor import Monitor
from trainer.training.recipe import Recipe
from trainer.training.sources import crop_sources, paster
from trainer.training.step import Learner
from trainer.training.validate import validate

SAVE_SECONDS = 30


@dataclass(frozen=True)
class Job:
    header: Header
    recipe: Recipe
    train: Sequence[Sample]
    val: Sequence[Sample]
    folder: Path
    start: str  # names the first weights
    teacher: Checkpoint | None = None
    unlabelled: Sequence[Sample] = ()
    minutes_this_call: float | None = None
    original: Trunk | None = None  # a trunk that the network's own first learns to copy

    def settings(self) -> dict[str, object]:
        data = hashlib.sha256()
        for sample in (*self.train, *self.val, *self.unlabelled):
            data.update(
                sample.path.name.encode() + sample.boxes.tobytes() + sample.class_ids.tobytes()
            )
        others = {
            "data": data.hexdigest(),
            "start": self.start,
            "teacher": self.teacher is not None,
        }
        return self.header.spec.model_dump(mode="json") | self.recipe.model_dump() | others


def train(network: nn.Module, job: Job, hardware: Hardware) -> RunState:
    """Train until the budget is spent, continuing from the job's folder if it holds this run."""
    recipe, spec, leader = job.recipe, job.header.spec, hardware.rank == 0
    last = _paused_run(job)
    state = (last and last.header.run) or RunState(settings=job.settings())
    if state.progress >= 1:
        return state
    # A continued run mines with the first weights again, so that it finds the same places.
    miner = _original_network(network, job).to(hardware.device) if recipe.hard_negatives else None
    sources = crop_sources(job.train, job.unlabelled, miner, spec, recipe, job.folder, hardware)
    batches = BatchMaker(sources, spec.size, recipe, hardware, paster(job.train, spec, recipe))
    if job.original and not last:
        began = time.monotonic()
        mimic(cast(Trunk, network.trunk), job.original, batches, recipe, hardware)
        state.seconds = hardware.agree(time.monotonic() - began)
    learner = Learner(
        network, spec, recipe, hardware, job.teacher.network() if job.teacher else None
    )
    if last:
        learner.restore(last.weights, last.resume)
    monitor = Monitor(job.folder, state) if leader else None
    began = saved = time.monotonic()
    seconds_before = state.seconds
    try:
        for batch in batches.stream(state.step):
            figures = learner.learn(batch, state.step, state.progress)
            this_call = hardware.agree(time.monotonic() - began)
            state.step, state.seconds = state.step + 1, seconds_before + this_call
            state.progress = recipe.progress(state.step, state.seconds)
            stop = state.progress >= 1 or this_call >= 60 * (job.minutes_this_call or float("inf"))
            if monitor:
                monitor.stepped(figures)
                due = int(state.progress * recipe.validations) > state.validations
                if due or stop:
                    _validate(learner.average.network, job, hardware, state, monitor)
                if due or stop or time.monotonic() - saved > SAVE_SECONDS:
                    header = job.header.model_copy(update={"run": state})
                    weights = learner.average.network.state_dict()
                    Checkpoint(header, weights, learner.resume_tensors()).save(
                        job.folder / "last.safetensors"
                    )
                    saved = time.monotonic()
            if stop:
                break
    finally:
        if monitor:
            monitor.close()
    hardware.agree(0)  # no rank leaves before the checkpoints are written
    return state


def _paused_run(job: Job) -> Checkpoint | None:
    path, settings = job.folder / "last.safetensors", job.settings()
    last = load_checkpoint(path) if path.exists() else None
    if last is None or last.header.run is None:
        if last or (job.folder / "best.safetensors").exists():
            raise UserError(
                f"{job.folder} already holds a model. Choose another folder with --out."
            )
        return None
    state = last.header.run
    if changed := [name for name, value in state.settings.items() if settings.get(name) != value]:
        raise UserError(
            f"{job.folder} holds a run that differs in: {', '.join(changed)}. Repeat its command "
            "to continue it, or choose another folder with --out."
        )
    console.print(f"Continuing {job.folder} from step {state.step} ({state.progress:.0%}).")
    return last


def _original_network(network: nn.Module, job: Job) -> nn.Module:
    first = copy.deepcopy(network)
    if job.original:
        first.trunk = job.original
    return first.eval()


def _validate(
    network: nn.Module, job: Job, hardware: Hardware, state: RunState, monitor: Monitor
) -> None:
    ap, header, samples, found = validate(network, job.header, job.val, hardware)
    state.validations = int(state.progress * job.recipe.validations)
    monitor.validated(ap, header.accuracy["AP50"] or 0.0)
    if ap >= state.best_ap:
        state.best_ap, point = ap, header.working_point
        Checkpoint(header, network.state_dict()).save(job.folder / "best.safetensors")
        monitor.show(
            samples,
            [each[point.calibrated(each.scores) >= point.threshold] for each in found],
            header.spec.labels,
        )
