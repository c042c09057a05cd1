import json
import os
import sys
from pathlib import Path

import cv2
import pytest

from edge.bench.figures import summarise
from edge.bench.record import FrameTimes, Measurement, Trial
from edge.bench.trace import trace
from edge.board import PowerMode, Reading
from edge.laps import STAGES
from edge.service.status import ServiceStatus
from tests.support import fake_tensorrt
from tests.support.data import view_of_traffic
from tests.support.parts import program


@pytest.fixture
def video(tmp_path):
    """A third of a second, so that a bench must play it again."""
    path = tmp_path / "short.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 30, (640, 360))
    for index in range(10):
        writer.write(view_of_traffic(index // 5, (640, 360), 20)[0])
    writer.release()
    return path


def test_a_bench_reports_every_stage_of_each_variant(cli, small_model, video, tmp_path):
    files = "--plot", tmp_path / "b.png", "--trace", tmp_path / "b.json"
    compared = "--model", small_model, "--tta", "none", "--tta", "flip", "--min-score", 0.3
    output = cli(
        "bench", "--source", video, "--duration", 1.5, *compared, *files, "--layers", "--json"
    )
    figures = json.loads(output.out)
    assert [each["name"] for each in figures["results"]] == ["tta none", "tta flip"]
    for each in figures["results"]:
        assert (each["frame"], each["input"]) == ([640, 360], [416, 256])
        assert list(each["stages"]) == list(STAGES)
        assert all(each["stages"][name]["p50"] > 0 for name in STAGES if name != "upload")
        assert each["stages"]["engine"]["p50"] < each["whole"]["p50"] <= each["whole"]["worst"]
        assert each["frames"] >= 10
        assert each["objects"] > 0
        assert each["link_cpu_ms"] > 0
        assert any("fine" in layer["name"] for layer in each["layers"])
    assert figures["memory_mib"] > 50
    assert cv2.imread(str(tmp_path / "b.png")).std() > 10
    events = json.loads((tmp_path / "b.json").read_text())["traceEvents"]
    engine_runs = sum(each["name"] == "engine" for each in events)
    assert engine_runs == sum(each["frames"] for each in figures["results"])


def test_the_simulator_gives_new_objects_that_are_timed_to_their_bytes(cli, small_model, tmp_path):
    (tmp_path / "p.yaml").write_text(
        "camera:\n  width: 640\n  height: 360\nmavlink:\n  url: /dev/none"
    )
    options = "--model", small_model, "--size", 960, "--min-score", 0.2, "--duration", 3
    output = cli("bench", tmp_path / "p.yaml", *options, "--budget-ms", 0.01, status=1)
    assert "640×360 into 960×544" in output.out
    assert "whole, with a new object" in output.out
    assert "Over the budget of 0.01 ms" in output.err


def test_it_runs_on_tensorrt(cli, small_model, video, monkeypatch):
    program("g++")
    state = fake_tensorrt.install(monkeypatch)
    cli("build", "--model", small_model)
    options = "--model", small_model, "--source", video, "--duration", 0.3
    (result,) = json.loads(cli("bench", *options, "--layers", "--json").out)["results"]
    assert result["engine"] == "INT8 on tensorrt"
    assert result["stages"]["upload"]["p50"] > 0
    assert result["layers"] == [{"name": "the whole graph", "ms": 2.0}]
    assert "export --size" in cli("bench", *options, "--size", 320, status=2).err
    assert not state.cuda.faults


def test_it_runs_on_another_machine_and_draws_here(cli, small_model, video, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    options = "--on", tmp_path, "--source", video, "--duration", 0.3, "--model"
    output = cli("bench", *options, small_model, "--trace", tmp_path / "t.json", "--json")
    assert json.loads(output.out)["results"][0]["input"] == [416, 256]
    assert (tmp_path / "t.json").exists()
    cli("bench", *options, "missing.skyspot", status=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--size", 100), "multiple of 32"),
        (("--plot", "a.jpg"), ".png"),
        (("--budget-ms", "nan"), "above 0"),
        (("--precision", "int4"), "Unknown precision"),
        (("--source", "nothing.mp4"), "does not exist"),
        ([each for size in range(64, 640, 32) for each in ("--size", size)], "18 combinations"),
    ],
)
def test_mistakes_are_named(cli, options, message):
    assert message in cli("bench", *options, status=2).err


def test_it_will_not_slow_an_armed_vehicle(cli, monkeypatch):
    monkeypatch.setattr("edge.bench.neighbour.ask_status", lambda: ServiceStatus(1, armed=True))
    assert "armed" in cli("bench", status=2).err


def known_measurement():
    """101 frames at 20 a second, whose engine takes 10 to 110 ms. The first has a new object."""
    frames = [
        FrameTimes(
            captured=index,
            stages={"capture": 0.002, "engine": (10 + index) / 1000, "publishing": 0.001},
            handed_over=index + (13 + index) / 1000,
            objects=3,
            sent=None if index else 0.02,
        )
        for index in range(101)
    ]
    readings = [Reading(1728, None, None, 50, 9), Reading(1000, None, None, 61, 11)]
    trial = Trial(
        name="a", engine="e", start_up_s=1, frames=frames, seconds=5.05, readings=readings
    )
    return Measurement(
        machine="m",
        source="s",
        trials=[trial],
        memory_mib=1,
        power_mode=PowerMode("25W", 1, "MAXN", 0),
        throttled=[],
        overcurrents=0,
    )


def test_figures_of_a_known_run():
    figures = summarise(Measurement.model_validate_json(known_measurement().model_dump_json()), 111)
    (result,) = figures["results"]
    assert result["stages"]["engine"] == {"p50": 60, "p95": 105, "p99": 109, "worst": 110}
    assert result["stages"]["publishing"]["worst"] == 8
    assert (result["whole"]["p99"], result["whole_with_news"]["p50"]) == (112, 20)
    assert (result["fps"], result["max_fps"]) == (20, pytest.approx(1000 / 61, abs=0.01))
    board = result["board"]
    assert (board["celsius"], board["gpu_mhz"], board["joules_a_frame"]) == (61, None, 0.5)
    assert (figures["power_mode"], figures["over_budget"]) == ("25W", ["a"])
    assert not summarise(known_measurement(), 112.1)["over_budget"]


def test_a_traces_stages_lie_within_their_frame():
    events = json.loads(trace(known_measurement()))["traceEvents"]
    first = [each for each in events if each["ph"] == "X" and each["args"]["frame"] == 0]
    assert [(each["name"], each["ts"], each["dur"]) for each in first] == [
        ("frame", 2000, 11000),
        ("engine", 2000, 10000),
        ("publishing", 12000, 1000),
    ]
    assert [each["ts"] for each in events if each["name"] == "to MAVLink bytes"] == [13000, 20000]
