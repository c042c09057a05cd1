"""Imported models against their own libraries. Ultralytics itself is in benchmarks/."""

import cv2
import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torchvision.models import get_model

from calib.equalise import equalise
from calib.qdq import layer_names, quantise
from calib.rules import broken_rules
from calib.statistics import channel_peaks
from edge import Detections, Detector
from edge.bundle import INT8_GRAPH, load_bundle
from edge.errors import UserError
from export.engine.graph import engine_graph
from export.engine.plan import build_plan
from export.importers.classes import class_map
from export.tracing import trace
from tests.support import fake_tensorrt
from tests.support.data import view_of_traffic
from trainer.evaluation.matching import match

pytestmark = pytest.mark.usefixtures("two_aspects")


def assert_same_boxes(ours, boxes, scores, class_ids, at_least):
    theirs = Detections(*(np.asarray(each) for each in (boxes, scores, class_ids)))
    (taken,) = match(theirs, ours.xyxy, ours.class_ids, np.array([0.98]))
    assert len(theirs) >= at_least
    assert (taken >= 0).mean() >= 0.98  # two nearly equal scores may swap in suppression
    np.testing.assert_allclose(
        ours.scores[taken[taken >= 0]], np.minimum(theirs.scores[taken >= 0], 0.999), atol=2e-3
    )


def assert_nvidia_builds_it(path, canvas, folder):
    trt, bundle = pytest.importorskip("tensorrt_rtx_bindings"), load_bundle(path)
    graph, limits = equalise(bundle.graph("fp32"), channel_peaks(bundle.graph("fp32"), [canvas]))
    bundle = bundle.changed({INT8_GRAPH: quantise(graph, limits, layer_names(graph))})
    for precision in "fp16", "int8":
        graph = engine_graph(bundle, precision, canvas.shape[:2], typed=True)
        assert not broken_rules(graph)
        assert build_plan(trt, graph, precision, 512, folder / "timings")


def as_tensor(frame):
    return torch.from_numpy(frame[..., ::-1].copy()).permute(2, 0, 1) / 255


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("retinanet_resnet50_fpn", (192, 128)),
        ("ssdlite320_mobilenet_v3_large", (320, 320)),
        ("ssd300_vgg16", (300, 300)),
    ],
)
def test_torchvision_models_give_torchvisions_boxes(cli, tmp_path, name, size):
    torch.manual_seed(0)
    options = {"min_size": 128, "max_size": 192} if name.startswith("retina") else {}
    model = get_model(
        name,
        weights=None,
        weights_backbone=None,
        num_classes=4,
        topk_candidates=9999,
        detections_per_img=900,
        **options,
    )
    frame = view_of_traffic(size=size)[0]
    # Untrained weights: settle the norms, then spread the heads' outputs as training would.
    with torch.no_grad():
        pixels = model.transform([as_tensor(frame), as_tensor(frame[::-1])])[0].tensors
        for layer in (each for each in model.modules() if isinstance(each, nn.BatchNorm2d)):
            layer.momentum = 1.0
        model.head(list(model.backbone(pixels).values()))
        for layer in (each for each in model.modules() if isinstance(each, nn.BatchNorm2d)):
            layer.running_var += 0.1 * layer.running_var.mean()
        for layer in (each for each in model.eval().head.modules() if isinstance(each, nn.Conv2d)):
            nn.init.normal_(layer.weight, std=0.7 / layer.weight[0].numel() ** 0.5)
        model.score_thresh = 0
        (expected,) = model([as_tensor(frame)])
    torch.save(model.state_dict(), tmp_path / "weights.pth")
    out = tmp_path / "model.skyspot"
    cli(
        "import",
        f"torchvision:{name}",
        "--weights",
        tmp_path / "weights.pth",
        "--labels",
        "a,b,c",
        "--size",
        "{}x{}".format(*size),
        "--out",
        out,
    )

    real = (expected["labels"] > 0) & (expected["boxes"][:, 2:] > expected["boxes"][:, :2]).all(1)
    boxes, scores, labels = (expected[key][real][:120] for key in ("boxes", "scores", "labels"))
    assert_same_boxes(
        Detector(out, min_score=float(scores[-1]) - 1e-3)(frame), boxes, scores, labels - 1, 100
    )
    assert_nvidia_builds_it(out, frame, tmp_path)


def test_detr_with_its_coco_weights_gives_its_librarys_boxes(cli, tmp_path):
    transformers = pytest.importorskip("transformers")
    name, out, frame = (
        "facebook/detr-resnet-50",
        tmp_path / "detr.skyspot",
        view_of_traffic(size=(320, 256))[0],
    )
    try:
        model = transformers.AutoModelForObjectDetection.from_pretrained(name).eval()
    except OSError:
        pytest.skip(f"needs {name} from huggingface.co")
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    with torch.no_grad():
        raw = model(**processor(frame[..., ::-1].copy(), do_resize=False, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(raw, 1e-6, [(256, 320)])
    cli("import", f"hf:{name}", "--size", "320x256", "--out", out)

    detector = Detector(out, min_score=1e-6)
    class_ids = [
        detector.labels.index(model.config.id2label[each]) for each in expected["labels"].tolist()
    ]
    boxes = np.clip(expected["boxes"].numpy(), 0, (320, 256) * 2)
    assert_same_boxes(detector(frame), boxes, expected["scores"], class_ids, 100)
    assert_nvidia_builds_it(out, frame, tmp_path)


class RedFinder(nn.Module):
    """Has the output layouts of YOLO exports, and gives each red 32 px cell as a class 1 box."""

    def __init__(self, layout):
        super().__init__()
        self.layout, self.first, self.last = layout, nn.Conv2d(3, 1, 32, 32), nn.Conv2d(1, 2, 1)
        self.first.weight.data = (
            torch.tensor([1.0, 0, -1]).view(1, 3, 1, 1).expand(1, 3, 32, 32) / 1024
        )
        self.first.bias.data, self.last.weight.data, self.last.bias.data = (
            torch.zeros(1),
            torch.tensor([6.0, 8]).view(2, 1, 1, 1),
            torch.full((2,), -6.0),
        )

    def forward(self, pixels):
        scores = self.last(self.first(pixels).relu()).sigmoid().flatten(2)
        centres = (
            torch.cartesian_prod(torch.arange(4.0), torch.arange(4.0)).flip(1).T[None] * 32 + 16
        )
        if self.layout == "end to end":
            rows = torch.cat([torch.cat([centres - 16, centres + 16], 1), scores], 1).transpose(
                1, 2
            )
            return {"output0": rows[:, rows[0, :, 4:].amax(1).topk(3).indices]}
        boxes = torch.cat([centres, centres * 0 + 32], 1)
        if self.layout == "anchors":
            return {
                "output0": torch.cat([boxes, scores[:, 1:], scores / scores[:, 1:]], 1).transpose(
                    1, 2
                )
            }
        return {"output0": torch.cat([boxes, scores], 1)}


@pytest.mark.parametrize("layout", ["plain", "anchors", "end to end"])
def test_yolo_layouts_letterbox_and_fly_on_tensorrt(cli, tmp_path, monkeypatch, layout):
    model = trace(RedFinder(layout).eval(), torch.zeros(1, 3, 128, 128), free=False)
    onnx.helper.set_model_props(
        model, {"names": "{0: 'dog', 1: 'person'}", "end2end": str(layout == "end to end")}
    )
    onnx.save(model, tmp_path / "yolo.onnx")
    cli(
        "import",
        tmp_path / "yolo.onnx",
        "--classes",
        "auair",
        "--out",
        out := tmp_path / "yolo.skyspot",
    )
    frame = cv2.rectangle(np.zeros((128, 256, 3), np.uint8), (64, 64), (127, 127), (0, 0, 255), -1)
    on_cpu = Detector(out)(frame)
    state = fake_tensorrt.install(monkeypatch)
    cli("build", "--model", out)
    with Detector(out) as detector:
        for found in on_cpu, detector(frame):
            np.testing.assert_allclose(
                [[*found.xyxy[0], *found.scores]], [[64, 64, 128, 128, 0.881]], atol=0.01
            )
        assert (detector.labels, detector.backend.name, state.cuda.faults) == (
            ("Human",),
            "tensorrt",
            [],
        )


def test_class_maps(tmp_path):
    coco = [None, "person", "motorcycle", "dog", "truck", "bus"]
    assert class_map(coco, "VisDrone") == {
        "pedestrian": [1],
        "motor": [2],
        "truck": [4],
        "bus": [5],
    }
    assert class_map(["motorbike", "aeroplane"], "au-air") == {"Motorbike": [0]}
    (path := tmp_path / "map.yaml").write_bytes(b"\xef\xbb\xbfTruck: heavy\r\nbus: heavy\r\n")
    assert class_map(coco, str(path)) == {"heavy": [4, 5]}
    path.write_text("truk: heavy")
    with pytest.raises(UserError, match="Did you mean 'truck'"):
        class_map(coco, str(path))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("best.pt", "yolo export"),
        ("torchvision:ssd300", "Did you mean 'ssd300_vgg16'"),
        ("bad.onnx", "not a sound ONNX"),
    ],
)
def test_what_cannot_be_imported_is_named(cli, tmp_path, monkeypatch, model, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.onnx").write_text("words")
    assert message in cli("import", model, status=2).err
