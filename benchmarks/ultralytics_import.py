"""`skyspot import` of each Ultralytics family, against Ultralytics' own boxes for the same file.

    python -m benchmarks.ultralytics_import IMAGE

The weights are untrained, so the norms are settled on the image and the threshold is set low
enough to give over 100 boxes. It fails unless 98% of them match, and NVIDIA's builder takes the
bundle. Both run the same float file at one threshold, in alternating turns, in FP32 and in BF16.
"""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import torch
import yaml

from benchmarks.common import WORK, alternate, untrained_yolo
from calib.equalise import equalise
from calib.qdq import layer_names, quantise
from calib.rules import check_rules
from calib.statistics import channel_peaks
from edge import Detections, Detector
from edge.bundle import INT8_GRAPH, Bundle
from edge.errors import UserError
from edge.images import read_image
from export.engine.graph import engine_graph
from export.engine.plan import build_plan
from export.importers.classes import class_map
from export.importers.wrap import wrap
from export.importers.yolo_onnx import read_yolo
from trainer.evaluation.matching import match

FAMILIES = [
    ("yolov3-tiny", None),
    ("yolov5n", None),
    ("yolov8n", None),
    ("yolo11n", None),
    ("yolo11n", True),
    ("yolo26n", None),
    ("yolo26n", False),
]
SHAPE = (416, 640)
TIMED_BOXES = 120


def export(name: str, nms: bool | None, frame: np.ndarray) -> Path:
    torch.manual_seed(0)
    yolo = untrained_yolo(name)
    for layer in yolo.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum, layer.eps = 1.0, 0.02
    pixels = torch.from_numpy(frame[..., ::-1].copy()).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        yolo.model.train()(torch.nn.functional.interpolate(pixels, SHAPE))
        for key, layer in yolo.model.model[-1].named_modules():
            if "cv3" in key and getattr(layer, "out_channels", 0) == 10:
                # Scores stay clear of 1, where float32 would rank them as equal.
                layer.weight *= 0.02
                layer.bias.fill_(-0.5)
    return Path(yolo.export(format="onnx", imgsz=SHAPE, nms=nms, opset=17)).absolute()


def nvidia_builds(bundle: Bundle, frame: np.ndarray) -> None:
    import tensorrt_rtx_bindings as trt

    canvas = bundle.manifest.input.fit(frame.shape[:2]).canvas(frame)
    graph, limits = equalise(bundle.graph("fp32"), channel_peaks(bundle.graph("fp32"), [canvas]))
    bundle = bundle.changed({INT8_GRAPH: quantise(graph, limits, layer_names(graph))})
    for precision in "fp16", "int8":
        check_rules(graph := engine_graph(bundle, precision, SHAPE, typed=True))
        build_plan(trt, graph, precision, 512, WORK / "timings")


def peers(path: Path) -> dict[str, Any]:
    """Ultralytics on each back end that takes the file. Left alone, OpenVINO prefers BF16."""
    import openvino
    from ultralytics import YOLO

    folder = path.with_name(f"{path.stem}_same_openvino_model")
    folder.mkdir(exist_ok=True)
    openvino.save_model(openvino.Core().read_model(path), folder / "model.xml", False)
    notes = {each.key: each.value for each in onnx.load(path).metadata_props}
    (folder / "metadata.yaml").write_text(yaml.safe_dump(notes))
    models = {"onnxruntime": path, "OpenVINO": folder, "OpenVINO in FP32": folder}
    models = {name: YOLO(each, task="detect") for name, each in models.items()}
    for each in models.values():
        each.predict(np.zeros((*SHAPE, 3), np.uint8), imgsz=SHAPE, verbose=False)
    backend = models["OpenVINO in FP32"].predictor.model.backend
    exact = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    backend.ov_compiled_model = openvino.Core().compile_model(folder / "model.xml", "CPU", exact)
    return models


def their_result(model: Any, frame: np.ndarray, threshold: float) -> Any:
    return model.predict(frame, imgsz=SHAPE, conf=threshold, verbose=False)[0]


def as_detections(result: Any) -> Detections:
    if isinstance(result, Detections):
        return result
    table = result.boxes.data.numpy()
    table = table[(table[:, 2:4] > table[:, :2]).all(axis=1)]
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(int))


def matching(wanted: Detections, found: Detections) -> int:
    return int((match(wanted, found.xyxy, found.class_ids, np.array([0.97])) >= 0).sum())


def print_times(
    models: dict[str, Any], bundle: Bundle, frame: np.ndarray, wanted: Detections
) -> None:
    """Each side's time, at the threshold that leaves `wanted`, and how many of those it gives."""
    threshold = float(wanted.scores.min()) - 1e-6
    jobs = {
        f"theirs on {name}": lambda _, model=model: their_result(model, frame, threshold)
        for name, model in models.items()
    }
    for precision in "fp32", "bf16":
        with suppress(UserError):  # this processor may have no BF16
            ours = Detector(bundle, backend="openvino", precision=precision, min_score=threshold)
            jobs[f"ours in {precision}"] = lambda _, ours=ours: ours(frame)
    for name, times in alternate(jobs, 4, 5).items():
        same = matching(wanted, as_detections(jobs[name](0)))
        print(f"  {name:28}{np.median(times):6.1f} ms, {same} of {len(wanted)} boxes match")


def compare(path: Path, frame: np.ndarray) -> bool:
    """True if ours, in FP32, gives the boxes of their onnxruntime."""
    models, foreign = peers(path), read_yolo(path, None, None)
    bundle = wrap(foreign, class_map(foreign.labels, None))
    nvidia_builds(bundle, frame)
    theirs = as_detections(their_result(models["onnxruntime"], frame, 0.3))
    ours = Detector(bundle, backend="openvino", min_score=float(theirs.scores.min()) - 1e-4)(frame)
    same = matching(theirs, ours)
    print(f"  {same} of all their {len(theirs)} boxes match")
    print_times(models, bundle, frame, theirs[:TIMED_BOXES])
    return len(theirs) >= 100 and same >= 0.98 * len(theirs)


def main(image: Path) -> None:
    frame, passed = cv2.resize(read_image(image), (1920, 1080)), True
    for name, nms in FAMILIES:
        print(f"{name}, nms={nms}")
        passed &= compare(export(name, nms, frame), frame)
    sys.exit(int(not passed))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
