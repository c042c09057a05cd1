import json

import cv2
import numpy as np
import pytest

from calib.drift import Drift
from calib.equalise import equalise
from calib.fine_tune import fine_tune
from calib.graph import Graph
from calib.qdq import layer_names, quantise, tensors_to_measure
from calib.selection import Canvases
from calib.sources import open_sources
from calib.statistics import channel_peaks
from edge import Detector
from edge.bundle import NAMED_BUNDLES, load_bundle
from edge.errors import UserError
from tests.support.data import view_of_traffic, write_video
from tests.support.parts import cpu_precision
from trainer.data.visdrone import LABELS

pytestmark = pytest.mark.usefixtures("two_aspects")


@pytest.fixture
def black_frames(tmp_path):
    (folder := tmp_path / "black").mkdir()
    for index in range(8):
        cv2.imwrite(str(folder / f"{index}.png"), np.zeros((240, 416, 3), np.uint8))
    return folder


def test_a_labelled_dataset_calibrates_on_train_and_is_judged_on_val(
    cli, rendered_dataset, small_model, tmp_path
):
    out = tmp_path / "new.skyspot"
    gate = json.loads(
        cli(
            "calibrate",
            rendered_dataset,
            "--model",
            small_model,
            "--out",
            out,
            "--max-loss",
            3,
            "--json",
        ).out
    )
    assert (gate["calibration_frames"], gate["judged_frames"]) == (16, 24)
    assert "AP" in gate["float_figures"]
    assert load_bundle(out).choose_precision(None, "fp16") == "int8"
    assert Detector(out).backend.precision == cpu_precision()


def test_a_video_is_judged_by_agreement_on_frames_held_out(cli, small_model, tmp_path):
    video = write_video(tmp_path / "flight.avi", [view_of_traffic(index)[0] for index in range(80)])
    sources = open_sources(video, None, LABELS)
    assert not set(sources.calibration.numbers) & set(sources.judging.numbers)
    options = "--out", tmp_path / "new.skyspot", "--frames", 10, "--method", "mse", "--json"
    gate = json.loads(cli("calibrate", video, "--model", small_model, *options).out)
    assert (gate["method"], gate["calibration_frames"], set(gate["int8_figures"])) == (
        "mse",
        10,
        {"kept", "confirmed"},
    )


def test_black_frames_are_refused_and_the_bundle_is_kept(
    cli, black_frames, rendered_dataset, small_model
):
    before = small_model.read_bytes()
    assert (
        "finds only 0 objects"
        in cli("calibrate", black_frames, "--model", small_model, status=2).err
    )
    error = cli(
        "calibrate",
        black_frames,
        "--model",
        small_model,
        "--val",
        rendered_dataset,
        "--method",
        "mse",
        status=2,
    ).err
    assert "INT8 is refused" in error
    assert "falls from" in error
    assert small_model.read_bytes() == before


def test_the_gate_leaves_the_layer_that_does_the_harm_in_float(
    cli, rendered_dataset, small_model, tmp_path, monkeypatch
):
    from calib import calibrate

    graph = Graph(load_bundle().graph("fp32"))
    victim, choose = graph.of_type("Conv")[2], calibrate._choose_limits

    def spoiled(*arguments):
        method, limits = choose(*arguments)
        return method, limits | {victim.input[0]: limits[victim.input[0]] / 100}

    monkeypatch.setattr(calibrate, "_choose_limits", spoiled)
    options = "--out", tmp_path / "new.skyspot", "--method", "mse", "--max-loss", 2, "--json"
    gate = json.loads(cli("calibrate", rendered_dataset, "--model", small_model, *options).out)
    assert gate["float_layers"][0] == victim.name


@pytest.mark.parametrize("name", NAMED_BUNDLES)
def test_calibrating_a_shipped_model_keeps_a_users_bundle(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.skyspot").write_bytes(b"mine")
    assert "model.skyspot exists" in cli("calibrate", tmp_path, "--model", name, status=2).err


def test_a_graph_that_failed_the_gate_is_never_chosen(small_bundle):
    failed = small_bundle.changed(
        gate=small_bundle.manifest.gate.model_copy(update={"failures": ("AP falls",)})
    )
    assert Detector(failed).backend.precision == "fp32"
    with pytest.raises(UserError, match="failed the gate: AP falls"):
        Detector(failed, precision="int8")


def test_fine_tuning_wins_back_what_tight_ranges_lose(rendered_dataset, small_bundle, tmp_path):
    sources = open_sources(rendered_dataset, None, LABELS)
    canvases = Canvases.choose(sources.calibration, 16, small_bundle.manifest.input, tmp_path)
    graph, peaks = equalise(
        small_bundle.graph("fp32"), channel_peaks(small_bundle.graph("fp32"), canvases)
    )
    pixels, *maps = tensors_to_measure(graph)
    limits = {name: peaks[name] * 0.6 for name in maps} | {pixels: 2.0}
    drift = Drift(graph, [view_of_traffic(index, (416, 256))[0] for index in range(16, 28)])
    before, after = (
        drift(quantise(*each, layer_names(graph)))
        for each in ((graph, limits), fine_tune(graph, limits, canvases, 40))
    )
    assert after < 0.8 * before


def test_fine_tuning_is_kept_only_if_it_helps_on_frames_held_out(
    cli, rendered_dataset, small_model, tmp_path, monkeypatch
):
    def calibrated(steps):
        options = "--method", "mse", "--max-loss", 3, "--fine-tune", steps
        out = tmp_path / f"{steps}.skyspot"
        cli("calibrate", rendered_dataset, "--model", small_model, "--out", out, *options)
        return load_bundle(out)

    helped = calibrated(30)
    monkeypatch.setattr("calib.fine_tune.GAIN_RATE", 1.0)  # it would fail the gate
    spared = calibrated(2)
    assert [each.manifest.gate.fine_tuning_steps for each in (helped, spared)] == [30, 0]
    assert helped.graph("int8") != spared.graph("int8")
    assert helped.graph("fp32") == spared.graph("fp32")
