"""Every choice that shapes a training run."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Assigner = Literal["aligned", "atss", "balance"]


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
    rendered_share: float = Field(0.0, ge=0, le=1)
    hard_negatives: float = Field(0.0, ge=0, le=0.5)
    validations: int = Field(5, ge=1)
    seed: int = Field(0, ge=0)

    def progress(self, step: int, seconds: float) -> float:
        """The share of the budget that is spent. With both limits, the nearer one counts."""
        by_steps = step / self.steps if self.steps else 0.0
        by_time = seconds / 60 / self.minutes if self.minutes else 0.0
        return min(max(by_steps, by_time), 1.0)
