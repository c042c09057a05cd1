"""All that is needed to rebuild a network around its weights."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from edge.inference.grid import Level

Architecture = Literal["flight", "fpn"]
Backbone = Literal["slim", "lean", "mobilenetv4", "resnet18", "resnet50", "resnet101"]

LEVELS: dict[Architecture, tuple[Level, ...]] = {
    "flight": (Level(8, split=2), Level(16)),
    "fpn": tuple(Level(stride) for stride in (8, 16, 32, 64, 128)),
}


class ModelSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    architecture: Architecture = "flight"
    backbone: Backbone = "mobilenetv4"
    labels: tuple[str, ...]
    size: int = Field(
        1280, ge=64, le=8192, multiple_of=32
    )  # the frame's long side at the network's input
    weight_gan: bool = False

    @property
    def levels(self) -> tuple[Level, ...]:
        return LEVELS[self.architecture]
