"""What a bundle says about its model."""

from functools import lru_cache
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from edge.inference.fit import PLAIN, TOP_LEFT, Fit, Placement, Shape, View, input_shape
from edge.inference.grid import Level

FORMAT = 1

Precision = Literal["fp32", "fp16", "bf16", "int8"]
Figures = dict[str, float | None]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class InputConvention(_Frozen):
    long_side: int = Field(ge=64, le=8192)
    layout: Literal["uint8 NHWC BGR"] = "uint8 NHWC BGR"
    fixed: Shape | None = None  # an imported graph takes one shape only
    placement: Placement = TOP_LEFT

    def shape_for(self, frame: Shape, zoom: float = 1.0) -> Shape:
        return self.fixed or input_shape(frame, round(self.long_side * zoom))

    def fit(self, frame: Shape, view: View = PLAIN, shape: Shape | None = None) -> Fit:
        return _fit(self, frame, view, shape)


@lru_cache(maxsize=256)
def _fit(convention: InputConvention, frame: Shape, view: View, shape: Shape | None) -> Fit:
    shape = shape or convention.shape_for(view.shape(frame), view.zoom)
    return Fit(frame, shape, view, convention.placement)


class Imported(_Frozen):
    """A graph from another tool. It has no levels, and its offsets are whole boxes."""

    family: str
    rows: int = Field(gt=0)
    suppression: float = Field(gt=0, le=1)  # the IoU of its library's NMS; 1 for none


class Gate(_Frozen):
    """How the INT8 graph compared with the float graph."""

    failures: tuple[str, ...]
    float_figures: Figures
    int8_figures: Figures
    judged_frames: int
    calibration_frames: int = 0
    method: str = ""
    float_layers: tuple[str, ...] = ()
    fine_tuning_steps: int = 0

    @property
    def passed(self) -> bool:
        return not self.failures


class Manifest(_Frozen):
    format: int = FORMAT
    labels: tuple[str, ...] = Field(min_length=1)
    input: InputConvention
    levels: tuple[Level, ...] = ()
    imported: Imported | None = None
    threshold: float = Field(gt=0, lt=1)
    terms: tuple[str, ...] = ()
    accuracy: Figures = {}  # COCO figures of the float network on its validation data
    peak_activation: float = 0.0
    gate: Gate | None = None
    sha256: dict[str, str] = {}
