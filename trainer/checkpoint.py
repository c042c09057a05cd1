"""Checkpoints: one safetensors file, with a JSON header that describes the tensors."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, stack

from edge.errors import UserError
from edge.files import write_atomically
from edge.validation import from_options
from trainer.evaluation.working_point import WorkingPoint
from trainer.models.build import Network, build_network
from trainer.models.spec import ModelSpec

FORMAT = 1
SHIPPED_BACKBONE = "slim"
WEIGHTS_BY_BACKBONE = {
    name: Path(__file__).parent / "weights" / f"{name}.safetensors"
    for name in (SHIPPED_BACKBONE, "lean", "mobilenetv4")
}
SHIPPED_WEIGHTS = WEIGHTS_BY_BACKBONE[SHIPPED_BACKBONE]


class RunState(BaseModel):
    """Where a run stands. `settings` tells one run from another."""

    settings: dict[str, object]
    step: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    best_ap: float = -1.0
    validations: int = 0
    history: list[dict[str, float]] = []


class Origin(BaseModel):
    """Where export finds frames to calibrate on."""

    dataset: str  # relative to the run's folder, so that the two can move together
    val_clips: tuple[str, ...] = ()

    @classmethod
    def of(cls, folder: Path, dataset: Path, val_clips: Sequence[str]) -> "Origin":
        relative = os.path.relpath(dataset.resolve(), folder.resolve())
        return cls(dataset=relative, val_clips=tuple(val_clips))


class Header(BaseModel):
    format: int = FORMAT
    spec: ModelSpec
    terms: tuple[str, ...] = ()
    accuracy: dict[str, float | None] = {}
    working_point: WorkingPoint = WorkingPoint()
    origin: Origin | None = None
    run: RunState | None = None


@dataclass(frozen=True)
class Checkpoint:
    header: Header
    weights: dict[str, Tensor]
    resume: dict[str, dict[str, Tensor]] = field(default_factory=dict)  # further named groups

    def network(self) -> Network:
        network = build_network(self.header.spec)
        network.load_state_dict(self.weights)
        return network.eval()

    def at_size(self, size: int) -> "Checkpoint":
        """For another input size, at which its stored accuracy does not hold."""
        spec = from_options(ModelSpec, **self.header.spec.model_dump() | {"size": size})
        accuracy = self.header.accuracy if spec == self.header.spec else {}
        return replace(
            self, header=self.header.model_copy(update={"spec": spec, "accuracy": accuracy})
        )

    def save(self, path: Path) -> None:
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().contiguous()
            for group, members in ({"weights": self.weights} | self.resume).items()
            for name, tensor in members.items()
        }
        write_atomically(path, save(tensors, {"skyspot": self.header.model_dump_json()}))


def mean_of(checkpoints: Sequence[Checkpoint]) -> Checkpoint:
    """It bears the terms of them all, and has no accuracy or working point yet."""
    first = checkpoints[0]
    for name, value in first.header.spec:
        if any(getattr(each.header.spec, name) != value for each in checkpoints):
            raise UserError(f"These checkpoints differ in {name}, so they have no mean.")
    weights = {
        name: stack([each.weights[name] for each in checkpoints]).mean(0)
        if tensor.is_floating_point()
        else tensor
        for name, tensor in first.weights.items()
    }
    terms = dict.fromkeys(term for each in checkpoints for term in each.header.terms)
    return Checkpoint(Header(spec=first.header.spec, terms=tuple(terms)), weights)


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint, or the best one of a run's folder."""
    if path.is_dir():
        path = path / "best.safetensors"
    if not path.is_file():
        raise UserError(f"There is no checkpoint at {path}. `skyspot train` writes one.")
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as file:
            fields = json.loads((file.metadata() or {})["skyspot"])
            for key in file.keys():  # noqa: SIM118  # it is no dict
                group, name = key.split("/", 1)
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        if fields["format"] > FORMAT:
            raise UserError(
                f"{path} has checkpoint format {fields['format']}. Upgrade Skyspot to read it."
            )
        return Checkpoint(Header.model_validate(fields), groups.pop("weights"), groups)
    except (SafetensorError, KeyError, TypeError, ValueError, ValidationError) as error:
        raise UserError(
            f"{path} is damaged, or is not a Skyspot checkpoint ({type(error).__name__}). "
            "Use a .safetensors file that `skyspot train` wrote."
        ) from None
