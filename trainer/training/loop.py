"""A training run: steps, validation and checkpoints, within a budget."""

import copy
import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from edge.console import console
from edge.errors import UserError
from edge.images import read_image
from trainer.checkpoint import Checkpoint, Header, RunState, load_checkpoint
from trainer.data.dataset import Sample
from trainer.data.rendered import render_samples
from trainer.evaluation.coco import score_coco
from trainer.evaluation.matching import rank
from trainer.evaluation.working_point import choose_working_point
from trainer.predict import predict
from trainer.training.batches import BatchMaker
from trainer.training.crops import Source
from trainer.training.hardware import Hardware
from trainer.training.mining import false_alarms
from trainer.training.monitor import Monitor
from trainer.training.recipe import Recipe
from trainer.training.step import Learner

SAVE_SECONDS = 30
RENDERED_FRAMES = 160
UNLABELLED_SHARE = 0.25
MAX_VALIDATION_IMAGES = 1000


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
    recipe, leader = job.recipe, hardware.rank == 0
    learner = Learner(
        network, job.header.spec, recipe, hardware, job.teacher.network() if job.teacher else None
    )
    # Taken before resuming, so that a continued run mines what it mined at its start.
    first_network = copy.deepcopy(learner.average.network) if recipe.hard_negatives else None
    state = _resume(job, learner)
    if state.progress >= 1:
        return state
    batches = BatchMaker(
        _sources(job, first_network, hardware), job.header.spec.size, recipe, hardware
    )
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


def _resume(job: Job, learner: Learner) -> RunState:
    path, settings = job.folder / "last.safetensors", job.settings()
    last = load_checkpoint(path) if path.exists() else None
    if last is None or last.header.run is None:
        if last or (job.folder / "best.safetensors").exists():
            raise UserError(
                f"{job.folder} already holds a model. Choose another folder with --out."
            )
        return RunState(settings=settings)
    state = last.header.run
    if changed := [name for name, value in state.settings.items() if settings.get(name) != value]:
        raise UserError(
            f"{job.folder} holds a run that differs in: {', '.join(changed)}. Repeat its command "
            "to continue it, or choose another folder with --out."
        )
    learner.restore(last.weights, last.resume)
    console.print(f"Continuing {job.folder} from step {state.step} ({state.progress:.0%}).")
    return state


def _sources(job: Job, first_network: nn.Module | None, hardware: Hardware) -> list[Source]:
    recipe, spec = job.recipe, job.header.spec
    real, sources = 1 - recipe.rendered_share, []
    if recipe.rendered_share:
        rendered = render_samples(
            job.folder / "rendered" / str(hardware.rank), RENDERED_FRAMES, spec.labels
        )
        sources.append(Source(rendered, recipe.rendered_share))
    if job.unlabelled:
        sources.append(Source(job.unlabelled, UNLABELLED_SHARE * real))
    if first_network and len(spots := false_alarms(first_network, spec, job.train, hardware)):
        console.print(f"Mined {len(spots)} false alarms.")
        sources.append(Source(job.train, recipe.hard_negatives * real, spots))
    return [Source(job.train, max(1 - sum(each.share for each in sources), 0)), *sources]


def _validate(
    network: nn.Module, job: Job, hardware: Hardware, state: RunState, monitor: Monitor
) -> None:
    spec = job.header.spec
    samples = job.val[:: -(-len(job.val) // MAX_VALIDATION_IMAGES)]
    found = [predict(network, spec, read_image(sample.path), hardware) for sample in samples]
    scores = score_coco(samples, found, len(spec.labels))
    accuracy = scores.summary()
    state.validations = int(state.progress * job.recipe.validations)
    monitor.validated(scores.ap, accuracy["AP50"] or 0.0)
    if scores.ap >= state.best_ap:
        state.best_ap = scores.ap
        point = choose_working_point(rank(samples, found, len(spec.labels)))
        header = job.header.model_copy(update={"accuracy": accuracy, "working_point": point})
        Checkpoint(header, network.state_dict()).save(job.folder / "best.safetensors")
        monitor.show(
            samples,
            [each[point.calibrated(each.scores) >= point.threshold] for each in found],
            spec.labels,
        )
