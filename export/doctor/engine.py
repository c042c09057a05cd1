"""The engine's self-test: it must give the bundle's reference outputs. Then it is timed."""

import time
from statistics import median

from edge.detector import Detector
from edge.errors import UserError
from edge.profile import Profile
from edge.reference import check_reference, reference_frame
from edge.tensorrt.backend import TensorRTBackend
from export.doctor.findings import Finding, failed, ok, warning
from export.engine.shapes import engine_shapes, frame_shape

FEWEST_RUNS, MOST_RUNS, TIMING_SECONDS = 3, 30, 0.5


def engine(profile: Profile, size: tuple[int, int] | None, is_shared: bool) -> Finding:
    """`size` is the camera's real width and height, if known."""
    try:
        height, width = size[::-1] if size else frame_shape(profile.camera)
        with Detector(**profile.detector.model_dump()) as detector:
            frame = reference_frame(detector.bundle, (height // 2 + 1, width // 2 + 1))
            frame = frame[:height, :width].copy()
            for _ in detector.views if profile.detector.over_time else [None]:
                detector(frame)  # which loads each engine, or says how to build it
            for panel in detector.panels:
                for shape in engine_shapes(panel.bundle, [(height, width)], profile.detector.tta):
                    if isinstance(panel.backend, TensorRTBackend):
                        panel.backend.load(shape)
                    check_reference(panel.bundle, panel.backend, shape)
            seconds: list[float] = []
            while len(seconds) < (FEWEST_RUNS if sum(seconds) > TIMING_SECONDS else MOST_RUNS):
                began = time.perf_counter()
                detector(frame)
                seconds.append(time.perf_counter() - began)
            name = str(detector)
    except UserError as error:
        return failed("The engine cannot be used.", str(error))
    took, deadline = round(median(seconds) * 1000, 1), profile.timing.deadline_ms
    found = (
        f"{name} gives the reference outputs, and takes {took:g} ms for {width}×{height}"
        f"{', beside the running service' * is_shared}."
    )
    if deadline and took > deadline:
        remedy = f"That misses the deadline of {deadline:g} ms. Use fewer views, or a faster mode."
        return warning(found, remedy, milliseconds=took)
    return ok(found, milliseconds=took)
