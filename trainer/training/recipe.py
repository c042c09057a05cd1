"""Every choice that shapes a training run."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Assigner = Literal["aligned", "atss", "balance"]

PASSES = 20


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    steps: int | None = Field(None, gt=0)
    minutes: float | None = Field(None, gt=0)
    batch: int = Field(24, ge=2)
    crop: int = Field(256, ge=64, multiple_of=32)
    optimiser: Literal["muon", "adamw"] = "muon"
    learning_rate: float = Field(2e-3, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    assigner: Assigner = "aligned"
    k: int = Field(9, ge=1, le=49)
    delta1: float = Field(1.0, ge=0)
    delta2: float = Field(2.0, ge=0)
    zoom: float = Field(1.6, ge=1)
    close_ups: float = Field(0.0, ge=0, le=1)
    rare_classes: float = Field(0.6, ge=0, le=1)
    restyled_share: float = Field(0.0, ge=0, le=1)
    dropout: float = Field(0.0, ge=0, le=0.5)
    pasted_share: float = Field(0.0, ge=0, le=1)
    rendered_share: float = Field(0.0, ge=0, le=1)
    hard_negatives: float = Field(0.0, ge=0, le=0.5)
    validations: int = Field(5, ge=1)
    seed: int = Field(0, ge=0)

    def fitted(self, images: int, size: int, ranks: int, fine_tuning: bool) -> "Recipe":
        """With the budget and the learning rate that were left open fitted to the data."""
        changes: dict[str, float] = {}
        if not (self.steps or self.minutes):
            steps = PASSES * images * size**2 * 9 / 16 / (self.batch * ranks * self.crop**2)
            changes["steps"] = min(max(round(steps), 600), 100_000)
        if fine_tuning and "learning_rate" not in self.model_fields_set:
            # At the full rate, a few dozen frames wipe out what the first weights knew.
            changes["learning_rate"] = min(max(images * 1e-6, 2e-4), 1e-3)
        return self.model_copy(update=changes)

    def progress(self, step: int, seconds: float) -> float:
        """The share of the budget that is spent. With both limits, the nearer one counts."""
        by_steps = step / self.steps if self.steps else 0.0
        by_time = seconds / 60 / self.minutes if self.minutes else 0.0
        return min(max(by_steps, by_time), 1.0)
