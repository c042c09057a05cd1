"""On an NVIDIA GPU, beside Ultralytics, with PyTorch in FP16 as the engine of both.

    python -m benchmarks.gpu_speed IMAGES

This is for a machine without TensorRT. Our side is the runtime's upload, kernel and decoding round
the trainer's network. Every network is replayed as a CUDA graph, since launching its layers from
Python would take longer than running them. The peers are untrained.
"""

import copy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from benchmarks.common import alternate, untrained_yolo
from benchmarks.speed import PEERS, full_hd_frames
from edge.arrays import Frame
from edge.detections import Detections
from edge.inference.decode import decode
from edge.inference.fit import Fit, input_shape
from edge.inference.grid import make_grid
from edge.tensorrt.kernel import FitKernel, compile_kernel
from edge.tensorrt.libraries import Gpu
from edge.tensorrt.session import Slot
from trainer.checkpoint import SHIPPED_WEIGHTS, load_checkpoint
from trainer.models.build import normalise
from trainer.predict import named_outputs, predict
from trainer.training.hardware import choose_hardware

Job = Callable[[int], Any]


class Replay:
    """A function of one tensor, recorded as a CUDA graph."""

    def __init__(self, function: Callable[[Tensor], Any], example: Tensor) -> None:
        self.input, self.graph = example, torch.cuda.CUDAGraph()
        for _ in range(3):
            function(example)
        with torch.cuda.graph(self.graph):
            self.output = function(example)

    def alone(self, _: int) -> None:
        self.graph.replay()
        torch.cuda.synchronize()


def without_batch_norms(network: nn.Module) -> nn.Module:
    folded = copy.deepcopy(network)
    for block in [each for each in folded.modules() if isinstance(each, nn.Sequential)]:
        for index, layer in enumerate(list(block)):
            if isinstance(layer, nn.BatchNorm2d):
                block[index - 1] = fuse_conv_bn_eval(block[index - 1], layer)
                block[index] = nn.Identity()
    return folded


def ours(gpu: Gpu, frames: list[Frame]) -> tuple[Job, Job]:
    checkpoint = load_checkpoint(SHIPPED_WEIGHTS)
    spec, point, network = (
        checkpoint.header.spec,
        checkpoint.header.working_point,
        checkpoint.network(),
    )
    fit = Fit(frames[0].shape[:2], input_shape(frames[0].shape[:2], spec.size))
    grid, half = make_grid(spec.levels, fit.input), without_batch_norms(network).cuda().half()
    scores = np.linspace(0.001, 0.999, 999)
    floor = float(scores[point.calibrated(scores) >= point.threshold][0])

    def forward(canvas: Tensor) -> dict[str, Tensor]:
        outputs = named_outputs(half(normalise(canvas).half()))
        return {name: each.float() for name, each in outputs.items()}

    replay = Replay(forward, torch.zeros((1, *fit.input, 3), dtype=torch.uint8, device="cuda"))
    kinds = {name: (tuple(each.shape), np.float32) for name, each in replay.output.items()}
    slot, stream, kernel = (
        Slot(gpu, kinds),
        gpu.cuda.Stream(),
        FitKernel(gpu.cuda, compile_kernel()),
    )
    same_stream = torch.cuda.ExternalStream(stream.handle)

    def detect(index: int) -> Detections:
        address = slot.upload(frames[index % len(frames)], stream)
        kernel.launch(fit, address, 3, replay.input.data_ptr(), stream)
        with torch.cuda.stream(same_stream):
            replay.graph.replay()
        for name, array in slot.outputs.items():
            gpu.cuda.memcpy_dtoh_async(array, replay.output[name].data_ptr(), stream)
        stream.synchronize()
        return decode(slot.outputs, grid, fit, floor)

    torch.cuda.synchronize()
    on_cpu = choose_hardware("cpu")
    counts = [
        (len(detect(index)), len(predict(network, spec, frame, on_cpu, floor)))
        for index, frame in enumerate(frames)
    ]
    print("Boxes a frame: {:.1f}, and on the CPU {:.1f}".format(*np.mean(counts, axis=0)))
    return detect, replay.alone


def peer(name: str, frames: list[Frame], graphed: bool) -> tuple[Job, Job | None]:
    model = untrained_yolo(name)

    def detect(index: int) -> Any:
        options = {"imgsz": PEERS[name], "quantize": 16, "device": 0, "verbose": False}
        return model.predict(frames[index % len(frames)], **options)

    detect(0)
    if not graphed:
        return detect, None
    backend = model.predictor.model
    replay = Replay(backend.forward, model.predictor.preprocess([frames[0]]))

    def forward(pixels: Tensor, *_: Any, **__: Any) -> Any:
        replay.input.copy_(pixels)
        replay.graph.replay()
        return replay.output

    backend.forward = forward
    return detect, replay.alone


def compare(gpu: Gpu, frames: list[Frame]) -> None:
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    whole, alone = {}, {}
    whole["Skyspot"], alone["Skyspot"] = ours(gpu, frames)
    for name in PEERS:
        whole[f"{name}, as it comes"], _ = peer(name, frames, graphed=False)
        whole[name], alone[name] = peer(name, frames, graphed=True)
    for title, jobs in ("From a 1080p frame to boxes", whole), ("The network alone", alone):
        print(f"{title}, on {gpu.name} with torch {torch.__version__}")
        times = alternate(jobs, calls=20)
        for name, each in times.items():
            p50, p99 = np.percentile(each, (50, 99))
            ratio = p50 / np.median(times["Skyspot"])
            print(f"  {name:22} p50 {p50:6.2f} ms   p99 {p99:6.2f} ms   {ratio:.2f}×")


def main(images: Path) -> None:
    frames, gpu = full_hd_frames(images), Gpu()
    try:
        gpu.call(lambda: compare(gpu, frames))
    finally:
        gpu.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
