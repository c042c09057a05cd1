"""Filling a trunk from a wider one with the same layers, by dropping what the rest can predict."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

RIDGE = 1e-4  # of the mean variance, so that dead channels can be inverted


@torch.no_grad()
def narrow(trunk: nn.Module, wide: nn.Module, frames: Iterable[Tensor]) -> None:
    """A layer that loses inputs reads their least-squares estimate from the inputs that stay."""
    pairs = list(zip(_layers(trunk), _layers(wide), strict=True))
    readers = [old for (new, _), (old, _) in pairs if new.weight.shape[1] < old.weight.shape[1]]
    moments = _input_moments(wide, readers, frames)
    kept = torch.empty(0)
    for (convolution, norm), (old, old_norm) in reversed(pairs):
        rows = kept if convolution.out_channels < old.out_channels else slice(None)
        weight, state = old.weight[rows], old_norm.state_dict()
        state = {name: each[rows] if each.ndim else each for name, each in state.items()}
        if old in moments:
            mean, covariance = moments[old]
            gain = state["weight"] * (state["running_var"] + norm.eps).rsqrt()
            effect = (weight * gain.view(-1, 1, 1, 1)).transpose(0, 1).flatten(1).double()
            kept, mix = _choose(covariance, effect @ effect.T, convolution.in_channels)
            constant = weight.sum((2, 3)) @ (mean - mean[kept] @ mix).float()
            state["running_mean"] = state["running_mean"] - constant
            weight = torch.einsum("oihw,ki->okhw", weight, mix.float())
        convolution.weight.copy_(weight)
        norm.load_state_dict(state)


def _layers(trunk: nn.Module) -> list[tuple[nn.Conv2d, nn.BatchNorm2d]]:
    convolutions = (each for each in trunk.modules() if isinstance(each, nn.Conv2d))
    norms = (each for each in trunk.modules() if isinstance(each, nn.BatchNorm2d))
    return list(zip(convolutions, norms, strict=True))


def _input_moments(
    network: nn.Module, layers: list[nn.Conv2d], frames: Iterable[Tensor]
) -> dict[nn.Module, tuple[Tensor, Tensor]]:
    """The mean and covariance of each layer's input channels."""
    products: dict[nn.Module, Tensor] = {}

    def add(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        cells = nn.functional.pad(inputs[0].permute(0, 2, 3, 1).flatten(0, 2), (0, 1), value=1)
        products[layer] = products.get(layer, 0) + (cells.T @ cells).double()

    hooks = [layer.register_forward_pre_hook(add) for layer in layers]
    for pixels in frames:
        network(pixels.float())
    for hook in hooks:
        hook.remove()
    moments = {}
    for layer, total in products.items():
        mean = total[-1, :-1] / total[-1, -1]
        moments[layer] = mean, total[:-1, :-1] / total[-1, -1] - mean.outer(mean)
    return moments


def _choose(covariance: Tensor, cost: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The channels to keep, and the matrix that estimates all channels from them.

    An error e in the channels costs e·cost·e. The cheapest channel goes, one at a time.
    """
    kept = torch.arange(len(covariance), device=covariance.device)
    covariance = covariance + torch.eye(len(kept)).to(covariance) * RIDGE * covariance.diag().mean()
    while True:
        inverse = covariance[kept][:, kept].inverse()
        mix = inverse @ covariance[kept]
        if len(kept) == count:
            return kept, mix
        harm = (mix @ cost * mix).sum(1) / inverse.diag()
        kept = kept[kept != kept[harm.argmin()]]
