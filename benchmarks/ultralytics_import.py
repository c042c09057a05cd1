"""`skyspot import` of each Ultralytics family, against Ultralytics' own boxes for the same file.

    python -m benchmarks.ultralytics_import IMAGE

The weights are untrained, so the norms are settled on the image and the threshold is set low
enough to give over 100 boxes. It fails unless 98% of them match. Both then run the same float file
in alternating turns: theirs on onnxruntime and on OpenVINO, of which the faster counts.
"""

import sys
from pathlib import Path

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
                # Scores stay under 0.999, above which a bundle ranks them as equal.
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


def milliseconds(path: Path, detector: Detector, frame: np.ndarray) -> tuple[float, float]:
    """Theirs, and ours."""
    import openvino
    from ultralytics import YOLO

    folder = path.with_name(f"{path.stem}_same_openvino_model")
    folder.mkdir(exist_ok=True)
    openvino.save_model(openvino.Core().read_model(path), folder / "model.xml", False)
    notes = {each.key: each.value for each in onnx.load(path).metadata_props}
    (folder / "metadata.yaml").write_text(yaml.safe_dump(notes))
    peers = [YOLO(each, task="detect") for each in (path, folder)]
    jobs = {
        each.model: lambda _, each=each: each.predict(frame, imgsz=SHAPE, conf=0.3, verbose=False)
        for each in peers
    }
    *theirs, ours = map(np.median, alternate(jobs | {"": lambda _: detector(frame)}, 4, 5).values())
    return min(theirs), ours


def main(image: Path) -> None:
    from ultralytics import YOLO

    frame, failed = cv2.resize(read_image(image), (1920, 1080)), False
    for name, nms in FAMILIES:
        path = export(name, nms, frame)
        (result,) = YOLO(path, task="detect").predict(frame, imgsz=SHAPE, conf=0.3, verbose=False)
        table = result.boxes.data.numpy()
        table = table[(table[:, 2:4] > table[:, :2]).all(axis=1)]
        theirs = Detections(table[:, :4], table[:, 4], table[:, 5].astype(int))
        foreign = read_yolo(path, None, None)
        bundle = wrap(foreign, class_map(foreign.labels, None))
        detector = Detector(bundle, backend="openvino", min_score=float(theirs.scores.min()) - 1e-4)
        ours = detector(frame)
        same = (match(theirs, ours.xyxy, ours.class_ids, np.array([0.97])) >= 0).sum()
        nvidia_builds(bundle, frame)
        their_ms, our_ms = milliseconds(path, detector, frame)
        print(
            f"{name}, nms={nms}: {same} of their {len(theirs)} boxes match; we give {len(ours)}; "
            f"NVIDIA's builder takes FP16 and INT8; {our_ms:.1f} ms against their {their_ms:.1f}"
        )
        failed |= len(theirs) < 100 or same < 0.98 * len(theirs)
    sys.exit(int(failed))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
