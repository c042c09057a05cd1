"""torchvision's RetinaNet and SSD, and Hugging Face's detectors, traced at one input shape."""

import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from edge.errors import UserError, suggest
from edge.inference.fit import Placement, Shape
from export.importers.wrap import Builder, Foreign
from export.tracing import trace

TORCHVISION = (
    "retinanet_resnet50_fpn",
    "retinanet_resnet50_fpn_v2",
    "ssd300_vgg16",
    "ssdlite320_mobilenet_v3_large",
)
DEFAULT_SHAPE = (768, 1344)  # near the 800 × 1333 that these libraries train at
UNUSED_LABELS = ("N/A", "__background__")

Head = Callable[[Tensor], tuple[Tensor, Tensor]]


class _Traced(nn.Module):
    def __init__(
        self, model: nn.Module, head: Head, mean: Sequence[float], deviation: Sequence[float]
    ) -> None:
        super().__init__()
        self.model, self._head = _with_foldable_norms(model), head
        self._mean, self._deviation = (
            torch.tensor(each).float().view(1, 3, 1, 1) for each in (mean, deviation)
        )

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        return dict(
            zip(
                ("boxes", "scores"),
                self._head((pixels - self._mean) / self._deviation),
                strict=True,
            )
        )


def _with_foldable_norms(model: nn.Module) -> nn.Module:
    """Frozen batch norms export as arithmetic, which would stand between Conv and ReLU in INT8."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if "FrozenBatchNorm" in type(child).__name__:
                state = child.state_dict()
                norm = nn.BatchNorm2d(len(state["weight"]), getattr(child, "eps", 1e-5))
                norm.load_state_dict(state, strict=False)
                setattr(parent, name, norm)
    return model


def _foreign(traced: _Traced, shape: Shape, labels: Sequence[str], **facts: Any) -> Foreign:
    model = trace(traced.eval(), example := torch.zeros(1, 3, *shape), free=False)
    with torch.no_grad():
        _, rows, count = traced(example)["scores"].shape
    if count != len(labels):
        raise UserError(
            f"The model has {count} classes, and {len(labels)} labels are known. "
            "Give them all with --labels."
        )
    named = [None if each in UNUSED_LABELS else each for each in labels]
    add = Builder(model)
    return Foreign(
        add=add,
        boxes="boxes",
        logits=add.transposed(add.logits("scores")),
        rows=rows,
        labels=named,
        shape=shape,
        **facts,
    )


def read_torchvision(
    name: str, weights: Path | None, labels: Sequence[str] | None, shape: Shape | None
) -> Foreign:
    from torchvision.models import get_model, get_model_weights
    from torchvision.models.detection.image_list import ImageList

    if name not in TORCHVISION:
        raise UserError(f"Cannot import torchvision's '{name}'. {suggest(name, TORCHVISION)}")
    published = get_model_weights(name).DEFAULT
    labels = [UNUSED_LABELS[1], *labels] if labels else published.meta["categories"]
    model = _load_torchvision(get_model, name, published, weights, len(labels)).eval()
    is_ssd, transform = name.startswith("ssd"), model.transform
    if is_ssd and shape not in (None, tuple(transform.fixed_size)):
        raise UserError(
            f"{name} takes {'x'.join(map(str, transform.fixed_size))} only. Drop --size."
        )
    size: Shape = tuple(transform.fixed_size) if is_ssd else shape or DEFAULT_SHAPE
    with torch.no_grad():
        blank = torch.zeros(1, 3, *size)
        (anchors,) = model.anchor_generator(
            ImageList(blank, [size]), list(model.backbone(blank).values())
        )
    coder, limits = model.box_coder, torch.tensor([*size[::-1]] * 2).float()
    sides, weight = anchors[:, 2:] - anchors[:, :2], torch.tensor(coder.weights)

    def head(pixels: Tensor) -> tuple[Tensor, Tensor]:
        raw = model.head(list(model.backbone(pixels).values()))
        deltas, logits = raw["bbox_regression"] / weight, raw["cls_logits"]
        centres = anchors[:, :2] + sides / 2 + deltas[..., :2] * sides
        # Capped so that FP16 holds it. A box that large is clipped to the input anyway.
        halves = torch.minimum(
            deltas[..., 2:].clamp(max=coder.bbox_xform_clip).exp(), 2e4 / sides
        ) * (sides / 2)
        boxes = torch.minimum(
            torch.cat([centres - halves, centres + halves], 2).clamp(min=0), limits
        )
        return boxes, logits.softmax(2) if is_ssd else logits.sigmoid()

    return _foreign(
        _Traced(model, head, transform.image_mean, transform.image_std),
        size,
        labels,
        family="torchvision",
        placement=Placement(padding=114, stretched=is_ssd),
        suppression=model.nms_thresh,
        threshold=0.5,
        terms=f"Imported from torchvision's {name}: see the terms of its weights",
    )


def _load_torchvision(
    get_model: Any, name: str, published: Any, weights: Path | None, count: int
) -> Any:
    if weights is None:
        try:
            return get_model(name, weights=published)
        except OSError as error:
            raise UserError(
                f"Cannot download the weights of {name} ({error}). Give a file with --weights."
            ) from None
    model = get_model(name, weights=None, weights_backbone=None, num_classes=count)
    try:
        state = torch.load(weights, "cpu", weights_only=True)
        # Their training scripts wrap it, and frozen norms keep no count of batches.
        counts = {
            key: each for key, each in model.state_dict().items() if key.endswith("batches_tracked")
        }
        model.load_state_dict(counts | dict(state.get("model", state)))
    except (RuntimeError, pickle.UnpicklingError, AttributeError, EOFError):
        raise UserError(
            f"{weights} is not the state dict of a {name} with {count - 1} classes and a "
            "background. "
            "Check the name, and give its classes with --labels."
        ) from None
    return model


def read_hugging_face(name: str, labels: Sequence[str] | None, shape: Shape | None) -> Foreign:
    """`name` is a model on huggingface.co, or a folder. No code from either is run."""
    import transformers

    transformers.logging.set_verbosity_error()
    try:
        options = {"trust_remote_code": False}
        processor = transformers.AutoImageProcessor.from_pretrained(name, **options)
        model = transformers.AutoModelForObjectDetection.from_pretrained(
            name, attn_implementation="eager", **options
        )
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load the detector {name}: {str(error).splitlines()[0]} Check its name."
        ) from None
    fixed = (processor.size.get("height"), processor.size.get("width"))
    size = shape or (fixed if all(fixed) else DEFAULT_SHAPE)
    count, scale = model.config.num_labels, torch.tensor(size[::-1]).float()

    def head(pixels: Tensor) -> tuple[Tensor, Tensor]:
        raw = model(pixel_values=pixels)
        centres, halves = raw.pred_boxes[..., :2] * scale, raw.pred_boxes[..., 2:] * scale / 2
        if raw.logits.shape[2] == count:
            scores = raw.logits.sigmoid()
        else:  # DETR's kind: one class a query, and a last one for "no object"
            scores = raw.logits.softmax(2)[..., :-1]
            scores = scores * (scores >= scores.amax(2, keepdim=True))
        return torch.cat([centres - halves, centres + halves], 2), scores

    mean, deviation = (
        (processor.image_mean, processor.image_std)
        if processor.do_normalize
        else ([0] * 3, [1] * 3)
    )
    return _foreign(
        _Traced(model, head, mean, deviation),
        size,
        labels or [model.config.id2label[index] for index in range(count)],
        family="hugging face",
        # Padding would need an attention mask that changes with each frame.
        placement=Placement(stretched=True),
        suppression=1.0,
        threshold=0.5,
        terms=(
            f"Imported from {Path(name).name if Path(name).exists() else name}: see its model card"
        ),
    )
