"""`skyspot build` and the TensorRT back end, end to end against the strict stand-ins."""

import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from edge import Detector
from edge.errors import UserError
from edge.files import cache_folder
from edge.inference.fit import PLAIN
from edge.laps import STAGES
from edge.tensorrt.session import Session
from tests.support import fake_cuda, fake_tensorrt
from tests.support.data import view_of_traffic
from tests.support.kernel_check import CASES, worst_difference_from_cpu
from tests.support.parts import program
from trainer.evaluation.matching import match


@pytest.fixture
def install(monkeypatch):
    program("g++")
    states = []

    def install(*arguments, **device):
        states.append(fake_tensorrt.install(monkeypatch, *arguments, **device))
        return states[-1]

    yield install
    assert not [fault for state in states for fault in state.cuda.faults]


def engine_files():
    return list(cache_folder().glob("engines/*.engine"))


@pytest.mark.parametrize("version", fake_tensorrt.VERSIONS)
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_an_engine_gives_the_cpus_boxes(cli, install, small_model, version, precision):
    state = install(version, integrated=version != "11")
    cli("build", "--model", small_model, "--precision", precision, "--workspace", 64)
    (build,) = state.builds
    weak_flags = {"FP16", precision.upper()}
    assert (build.flags, build.half) == ((set(), True) if version == "11" else (weak_flags, False))
    assert build.workspace == 64 << 20

    frames = [view_of_traffic(index, (640, 360), 20)[0] for index in range(4)]
    expected = list(
        Detector(small_model, backend="openvino", precision=precision, min_score=0.6).stream(frames)
    )
    frames[1] = cv2.cvtColor(frames[1], cv2.COLOR_BGR2BGRA)
    with Detector(small_model, precision=precision, min_score=0.3) as detector:
        assert detector.backend.name == "tensorrt"
        for ours, theirs in zip(detector.stream(frames), expected, strict=True):
            assert (match(theirs, ours.xyxy, ours.class_ids, np.array([0.75])) >= 0).all()
    assert sum(map(len, expected)) >= 4


@pytest.mark.parametrize(
    "options", [("--precision", "int8"), ("--precision", "fp16", "--no-top-k")]
)
def test_the_shipped_references_hold_on_an_independent_runtime(cli, install, options):
    install()
    assert "reproduces the reference outputs" in cli("build", *options).err


def test_bf16_is_not_built(cli, install):
    state = install()
    assert "BF16 is for the CPU" in cli("build", "--precision", "bf16", status=2).err
    assert not state.builds


@pytest.mark.parametrize("integrated", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_kernel_matches_the_cpu(install, case, integrated):
    install(integrated=integrated)
    assert worst_difference_from_cpu(*case) <= 1


def test_buffers_are_allocated_once_and_uploads_overlap_inference(cli, install, small_model):
    cuda = install().cuda
    cli("build", "--model", small_model)
    frames = [view_of_traffic(index)[0] for index in range(3)]
    with Detector(small_model) as detector:
        first = list(detector.stream(frames))
        allocations = cuda.allocations
        cuda.log.clear()
        list(detector.stream(frames))
        assert cuda.log[: cuda.log.index(("ran", "engine"))].count(("queued", "upload")) == 2
        next(detector.stream(frames))  # abandoned with a frame in flight
        with ThreadPoolExecutor(3) as callers:
            again = list(callers.map(detector, frames))
        assert cuda.allocations == allocations
    for one, other in zip(first, again, strict=True):
        np.testing.assert_array_equal(one.xyxy, other.xyxy)
    assert "cuda" not in [thread.name for thread in threading.enumerate()]


def test_views_run_on_engines_that_build_makes_for_them(cli, install, small_model):
    install()
    frame, views = view_of_traffic(2, (640, 360), 20)[0], "light,tiles,gamma,rotation90"
    cli("build", "--model", small_model)
    with Detector(small_model, tta=views) as detector, pytest.raises(UserError, match="same --tta"):
        detector(frame)
    cli("build", "--model", small_model, "--tta", views)
    theirs = Detector(small_model, tta=views, backend="openvino", vote="consensus")(frame)
    with Detector(small_model, tta=views, min_score=0.4) as detector:
        ours = detector(frame)
    assert (
        (match(theirs, ours.xyxy, ours.class_ids, np.array([0.75])) >= 0).sum() == len(theirs) > 0
    )


def test_a_jetson_reads_the_frame_from_mapped_memory(cli, install, small_model):
    cuda = install(integrated=True).cuda
    cli("build", "--model", small_model)
    assert ("ran", "kernel") in cuda.log
    assert ("queued", "upload") not in cuda.log


def test_a_fresh_engine_is_kept_and_timings_are_reused(cli, install, small_model):
    state = install()
    cli("build", "--model", small_model)
    assert "up to date" in cli("build", "--model", small_model).err
    cli("build", "--model", small_model, "--frame", "640x480")
    next(cache_folder().glob("engines/*.timings")).write_bytes(b"damaged")
    cli("build", "--model", small_model, "--force")
    assert [bool(build.timings) for build in state.builds] == [False, True, False]


def truncate(install):
    (path,) = engine_files()
    path.write_bytes(path.read_bytes()[:-5000])


def swap_plan(install):
    (path,) = engine_files()
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (parts | {"plan": b"from elsewhere"}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda install: engine_files()[0].unlink(), "has not been built"),
        (truncate, "cut short"),
        (swap_plan, "not compatible"),
        (lambda install: install("10.16"), "stale.*tensorrt 10.3.0"),
        (lambda install: install(device_name="Thor"), "stale.*device Orin"),
    ],
)
def test_a_bad_engine_is_never_loaded_and_build_replaces_it(cli, install, small_model, harm, cause):
    install()
    cli("build", "--model", small_model)
    harm(install)
    frame = view_of_traffic(size=(416, 234))[0]
    with (
        Detector(small_model) as detector,
        pytest.raises(UserError, match=f"{cause}.*skyspot build.*416x234"),
    ):
        detector(frame)
    cli("build", "--model", small_model)
    with Detector(small_model) as detector:
        assert len(detector(frame))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda outputs: outputs["logits"].__isub__(1), "logits are off"),
        (lambda outputs: outputs["logits"][0, 0].__iadd__(20), "logits are off"),  # one cell
        (lambda outputs: outputs["logits"][..., 2].__iadd__(8), "logits are off"),  # one class
        (lambda outputs: outputs["offsets"].__imul__(0.3), "offsets are off"),
        (lambda outputs: outputs["offsets"].fill(np.nan), "offsets are off"),
        (lambda outputs: outputs["logits"].fill(np.nan), "best cells"),
        (lambda outputs: outputs["cells"].fill(0), "best cells"),
    ],
)
def test_an_engine_with_wrong_answers_is_refused(cli, install, small_model, spoil, cause):
    install().spoil = spoil
    assert cause in cli("build", "--model", small_model, status=2).err
    assert not engine_files()


def test_a_failed_build_gives_tensorrts_reason(cli, install, small_model):
    install().build_error = "Could not find any implementation"
    assert "any implementation" in cli("build", "--model", small_model, status=2).err


def test_activations_too_large_for_fp16_are_refused(cli, install, small_bundle, tmp_path):
    install()
    small_bundle.changed(peak_activation=30000.0).save(tmp_path / "loud.skyspot")
    assert "FP16's limit" in cli("build", "--model", tmp_path / "loud.skyspot", status=2).err


def test_in_flight_a_frame_of_a_new_shape_uses_the_engine_that_is_there(cli, install, small_model):
    install()
    cli("build", "--model", small_model, "--frame", "640x360")
    frame = view_of_traffic(0, (480, 360), 20)[0]
    expected = Detector(small_model, backend="openvino", min_score=0.6)(frame)
    with Detector(small_model, min_score=0.2) as detector:
        with pytest.raises(UserError, match="--frame 480x360"):
            detector(frame)
        detector.accept_any_frame_shape()
        found = detector(frame)
    assert len(expected)
    assert (match(expected, found.xyxy, None, np.array([0.5])) >= 0).mean() > 0.5


def test_gpu_stages_and_layers_are_timed_by_the_gpu(cli, install, small_model):
    install()
    cli("build", "--model", small_model)
    frame = view_of_traffic(0, (640, 360), 20)[0]
    with Detector(small_model) as detector:
        detector(frame)
        assert set(detector.laps.seconds) == set(STAGES[1:6])
        assert min(detector.laps.seconds.values()) > 0
        layers = detector.backend.layer_seconds(frame, PLAIN, runs=2)
    assert layers == {"the whole graph": pytest.approx(0.002)}


def test_the_stand_in_catches_a_missing_wait(cli, install, small_model, monkeypatch):
    install()
    monkeypatch.setattr(fake_cuda.Stream, "wait_for_event", lambda *_: None)
    monkeypatch.setattr(fake_cuda.Event, "time_since", lambda *_: 0.0)  # it would catch it first
    assert "does not reproduce" in cli("build", "--model", small_model, status=2).err


def test_the_stand_in_catches_another_thread(cli, install, small_model):
    cuda = install().cuda
    cli("build", "--model", small_model)
    with Detector(small_model) as detector, pytest.raises(fake_cuda.Error):
        Session(
            detector.backend.gpu,
            detector.backend.trt,
            type("Engine", (), {"plan": b""}),
            (256, 416),
        )
    assert cuda.faults.pop() == "CUDA was used outside its thread"


def test_without_tensorrt_there_is_nothing_to_build(cli, monkeypatch):
    monkeypatch.setitem(__import__("sys").modules, "pycuda.driver", None)
    assert "Nothing to build" in cli("build").err
    assert "pip install" in cli("build", "--precision", "int8", status=2).err
