"""Running a torch network through the runtime's own preprocessing and decoding."""

import torch
from torch import Tensor, nn

from edge.arrays import Frame
from edge.detections import Detections
from edge.inference.decode import EVALUATION_SCORE, decode
from edge.inference.fit import Fit, input_shape
from edge.inference.grid import make_grid
from trainer.models.build import normalise
from trainer.models.head import Prediction
from trainer.models.spec import ModelSpec
from trainer.training.hardware import Hardware


def named_outputs(levels: list[Prediction]) -> dict[str, Tensor]:
    """A network's result under the names that its exported graph uses."""
    return {
        f"{name}{index}": tensor
        for index, level in enumerate(levels)
        for name, tensor in level._asdict().items()
    }


@torch.no_grad()
def predict(
    network: nn.Module,
    spec: ModelSpec,
    frame: Frame,
    hardware: Hardware,
    min_score: float = EVALUATION_SCORE,
) -> Detections:
    fit = Fit(frame.shape[:2], input_shape(frame.shape[:2], spec.size))
    with hardware.autocast():
        result = network(normalise(torch.from_numpy(fit.canvas(frame))[None].to(hardware.device)))
    outputs = {name: each.float().cpu().numpy() for name, each in named_outputs(result).items()}
    return decode(outputs, make_grid(spec.levels, fit.input), fit, min_score)
