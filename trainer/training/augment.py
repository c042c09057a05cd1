"""Turning planned crops into pixels, on whichever device holds the images."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from edge.arrays import Array
from edge.inference.fit import PIXEL_CENTRE, PIXEL_SCALE
from trainer.training.crops import Crop, Overlay

LUMA = np.array([0.114, 0.587, 0.299])
USUAL_HUE_TURN = 0.35  # radians
CROSS_WITH_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)


def paint_crops(crops: Sequence[Crop], images: Sequence[Tensor], side: int) -> Tensor:
    """uint8 batch × side × side × BGR."""
    device = images[0].device
    batch = torch.full((len(crops), side, side, 3), PIXEL_CENTRE, dtype=torch.uint8, device=device)
    for canvas, crop, image in zip(batch, crops, images, strict=True):
        height, width = image.shape[:2]
        corners = np.round(crop.window.reshape(2, 2) * (width, height)).astype(int)
        left, top = np.minimum(corners[0], (width - 1, height - 1))
        right, bottom = np.maximum(corners[1], (left + 1, top + 1))
        patch = image[None, top:bottom, left:right].contiguous().permute(0, 3, 1, 2)
        left, top, right, bottom = crop.place.tolist()
        if device.type == "cpu":
            scaled = interpolate(patch, (bottom - top, right - left), mode="bilinear")
        else:  # only the CPU can scale uint8 directly
            scaled = interpolate(
                patch.float(), (bottom - top, right - left), mode="bilinear"
            ).round_()
        upright = scaled[0].permute(1, 2, 0)
        canvas[top:bottom, left:right] = upright.flip(1) if crop.mirrored else upright
        for overlay in crop.overlays:
            _lay_over(canvas, overlay)
    return batch


def _lay_over(canvas: Tensor, overlay: Overlay) -> None:
    left, top, kept, added = overlay
    region = canvas[
        max(top, 0) : max(top + len(kept), 0), max(left, 0) : max(left + kept.shape[1], 0)
    ]
    inside = np.s_[max(-top, 0) :, max(-left, 0) :]
    factor, term = (
        torch.from_numpy(each[inside][: len(region), : region.shape[1]]).to(canvas.device)
        for each in (kept, added)
    )
    region.copy_((region * factor + term).round_())


def random_colour_maps(
    random: np.random.Generator, count: int, any_hue: Array | bool = False
) -> tuple[Array, Array]:
    """For each crop a 3×3 matrix and an offset: hue, saturation, white balance, gain and haze."""

    def draw(low: float, high: float, width: int = 1) -> Array:
        return random.uniform(low, high, (count, width, 1))

    angle = draw(-1, 1) * np.where(any_hue, np.pi, USUAL_HUE_TURN).reshape(-1, 1, 1)
    grey = np.full((3, 3), 1 / 3)
    hue = grey + np.cos(angle) * (np.eye(3) - grey) + np.sin(angle) * CROSS_WITH_GREY
    saturation = draw(0.4, 1.6)
    gain = np.exp(draw(-0.45, 0.35) + draw(-0.06, 0.06, 3))
    contrast = draw(0.7, 1.25)
    matrices = gain * contrast * (saturation * np.eye(3) + (1 - saturation) * LUMA) @ hue
    return matrices, (gain * (1 - contrast) * 110).transpose(0, 2, 1)


def recolour(batch: Tensor, matrices: Array, offsets: Array, dtype: torch.dtype) -> Tensor:
    """The network's input for a uint8 batch, with one colour map applied to each crop."""
    count, height, width, _ = batch.shape
    # Sixteen pixels a row make a product wide enough for the fast matrix kernels.
    wide = np.kron(np.eye(16), matrices.transpose(0, 2, 1) * PIXEL_SCALE)
    shift = np.tile((offsets - PIXEL_CENTRE) * PIXEL_SCALE, 16)
    weights, bias = (torch.from_numpy(each).to(batch.device, dtype) for each in (wide, shift))
    pixels = torch.baddbmm(bias, batch.view(count, -1, 48).to(dtype), weights)
    pixels.clamp_(-PIXEL_CENTRE * PIXEL_SCALE, (255 - PIXEL_CENTRE) * PIXEL_SCALE)
    return pixels.view(count, height, width, 3).permute(0, 3, 1, 2)


def restyle(crop: Tensor, random: np.random.Generator) -> None:
    """Bend the tones of one crop of the network's input, and blur or sharpen it, in place."""
    pixels, reach = crop.permute(1, 2, 0), PIXEL_CENTRE * PIXEL_SCALE
    softness, bend = random.uniform(-0.3, 0.33), random.uniform(-0.25, 0.25)
    for lines in pixels, pixels.transpose(0, 1):
        lines[1:-1].lerp_((lines[:-2] + lines[2:]).mul_(0.5), 2 * softness)
    # Black and white stay where they are.
    pixels.addcmul_(pixels, pixels, value=-bend / reach).add_(bend * reach).clamp_(-reach, reach)
