import json
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from edge import Detector
from edge.errors import UserError
from tests.support.data import view_of_traffic
from tests.support.parts import ROOT, free_port
from trainer.checkpoint import SHIPPED_WEIGHTS, Checkpoint, Header, load_checkpoint
from trainer.data.dataset import Sample
from trainer.data.load import load_dataset
from trainer.models.backbones import avoid_slow_cpu_gradients
from trainer.models.build import build_network, normalise
from trainer.models.spec import ModelSpec
from trainer.models.transfer import transfer
from trainer.training import loop
from trainer.training.hardware import Hardware, choose_hardware
from trainer.training.loss import _Softplus
from trainer.training.mining import false_alarms
from trainer.training.optimise import Optimiser
from trainer.training.recipe import Recipe
from trainer.training.step import Learner

pytestmark = pytest.mark.usefixtures("two_aspects")

QUICK = "--size", 416, "--crop", 96, "--batch", 4, "--device", "cpu", "--validations", 1


def weights(folder):
    return load_checkpoint(folder / "last.safetensors").weights


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def test_two_commands_make_a_model_that_has_learnt(cli, rendered_dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli(
        "train",
        rendered_dataset,
        *QUICK,
        "--from",
        "imagenet",
        "--crop",
        160,
        "--batch",
        8,
        "--steps",
        150,
    )
    run = tmp_path / "runs/train"
    assert {"curves.png", "predictions.jpg", "tensorboard"} <= {each.name for each in run.iterdir()}
    cli("export")
    trained = load_checkpoint(run).header.accuracy["AP50"]
    exported = json.loads(
        cli(
            "eval",
            rendered_dataset,
            "--model",
            run / "model.skyspot",
            "--precision",
            "fp32",
            "--json",
        ).out
    )
    assert trained > 10
    assert exported["coco"]["AP50"] == pytest.approx(trained, abs=4)
    assert Detector(run / "model.skyspot").bundle.manifest.gate is not None


def test_seeded_runs_repeat_and_a_killed_run_resumes_exactly(
    cli, rendered_dataset, tmp_path, monkeypatch
):
    def train(name, *more):
        recipe = *QUICK, "--steps", 6, "--dropout", 0.1, "--restyled-share", 0.5
        return cli("train", rendered_dataset, *recipe, "--out", tmp_path / name, *more)

    train("whole")
    train("other", "--seed", 1)
    learn = Learner.learn
    with monkeypatch.context() as patch:
        patch.setattr(loop, "SAVE_SECONDS", 0)
        patch.setattr(
            Learner,
            "learn",
            lambda self, batch, step, progress: (
                learn(self, batch, step, progress) if step < 3 else 1 / 0
            ),
        )
        with pytest.raises(ZeroDivisionError):
            train("killed")
    assert "from step 3" in train("killed").err
    assert same(weights(tmp_path / "whole"), weights(tmp_path / "killed"))
    assert not same(weights(tmp_path / "whole"), weights(tmp_path / "other"))
    changed = cli(
        "train", rendered_dataset, *QUICK, "--steps", 7, "--out", tmp_path / "whole", status=2
    )
    assert "differs in: steps" in changed.err


def test_a_time_budget_ends_the_run_and_a_pause_does_not(cli, rendered_dataset, tmp_path):
    command = "train", rendered_dataset, *QUICK, "--minutes"
    assert "Paused" in cli(*command, 60, "--pause-after", 1e-6, "--out", tmp_path / "long").err
    assert "Next: skyspot export" in cli(*command, 0.03, "--out", tmp_path / "short").err
    assert load_checkpoint(tmp_path / "short/last.safetensors").header.run.seconds >= 1.8


def test_two_ranks_share_gradients(cli, rendered_dataset, tmp_path):
    options = [
        str(each)
        for each in ("train", rendered_dataset, *QUICK, "--steps", 3, "--weight-gan", 2, "--out")
    ]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    port = f"--master-port={free_port(socket.SOCK_STREAM)}"
    result = subprocess.run(
        [*launcher, port, "-m", "edge", *options, tmp_path / "two"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("with 2 × ") == 1
    cli(*options, tmp_path / "one")
    # Rank 0 draws the same crops in both runs, so only rank 1's gradients can part them.
    name = "fine.1.0.weight"
    start, one, two = (
        load_checkpoint(SHIPPED_WEIGHTS).weights[name],
        weights(tmp_path / "one")[name],
        weights(tmp_path / "two")[name],
    )
    assert (two - one).norm() > 0.3 * (one - start).norm()


def test_a_larger_teacher_speaks_for_unlabelled_frames(cli, rendered_dataset, tmp_path):
    labels = load_dataset(rendered_dataset).labels
    for name, spec in (
        ("teacher", ModelSpec(labels=labels, backbone="resnet18")),
        ("stranger", ModelSpec(labels=("boat",))),
    ):
        Checkpoint(
            Header(spec=spec, terms=("the teacher's terms",)), build_network(spec).state_dict()
        ).save(tmp_path / f"{name}.safetensors")
    command = (
        "train",
        rendered_dataset,
        *QUICK,
        "--steps",
        3,
        "--out",
        tmp_path / "run",
        "--unlabelled",
        rendered_dataset / "train/images",
    )
    assert (
        "must have the student's"
        in cli(*command, "--teacher", tmp_path / "stranger.safetensors", status=2).err
    )
    cli(*command, "--teacher", tmp_path / "teacher.safetensors")
    header = load_checkpoint(tmp_path / "run/last.safetensors").header
    assert header.run.history[0]["teacher"] > 0
    assert "the teacher's terms" in header.terms


def test_fine_tuning_keeps_the_heads_of_known_classes():
    shipped = load_checkpoint(SHIPPED_WEIGHTS)
    pixels = normalise(torch.from_numpy(view_of_traffic(size=(128, 96))[0])[None])
    spec = shipped.header.spec.model_copy(update={"labels": ("Boat", "Car", "Human")})
    network = transfer(shipped, spec).eval()
    for new, old in zip(network(pixels), shipped.network()(pixels), strict=True):
        torch.testing.assert_close(new.logits[..., 1:], old.logits[..., [3, 0]], atol=1e-4, rtol=0)
        assert new.logits[..., 0].max() < 0


def test_fine_tuning_is_gentler_the_fewer_the_images():
    rates = [Recipe().fitted(count, 1280, 1, True).learning_rate for count in (60, 500, 6000)]
    assert rates == pytest.approx([2e-4, 5e-4, 1e-3])
    assert Recipe().fitted(60, 1280, 1, False).learning_rate == 2e-3
    assert Recipe(learning_rate=2e-3).fitted(60, 1280, 1, True).learning_rate == 2e-3


def test_the_cpu_shortcut_gives_the_same_numbers():
    torch.manual_seed(0)
    network, pixels = (
        build_network(ModelSpec(labels=("a",), backbone="mobilenetv4")).train(),
        torch.randn(2, 3, 64, 96),
    )
    before = network(pixels)[0].logits
    avoid_slow_cpu_gradients(network)
    torch.testing.assert_close(network(pixels)[0].logits, before, atol=1e-4, rtol=0)


def test_dropout_acts_in_training_and_leaves_the_averaged_network_whole():
    shipped, pixels = load_checkpoint(SHIPPED_WEIGHTS), torch.randn(2, 3, 64, 64)
    network, hardware = shipped.network(), choose_hardware("cpu")
    learner = Learner(network, shipped.header.spec, Recipe(dropout=0.2), hardware)
    whole = shipped.network().eval()(pixels)[0].logits
    assert torch.equal(learner.average.network(pixels)[0].logits, whole)
    assert not torch.equal(network(pixels)[0].logits, network(pixels)[0].logits)


def test_the_quick_softplus_gives_torchs_values_and_gradients():
    logits = torch.linspace(-120, 120, 961, requires_grad=True)
    values = _Softplus.apply(logits)
    torch.testing.assert_close(values, torch.nn.functional.softplus(logits))
    torch.testing.assert_close(torch.autograd.grad(values.sum(), logits)[0], logits.sigmoid())


def test_mining_finds_objects_only_where_no_label_is(rendered_dataset):
    shipped, labelled = (
        load_checkpoint(SHIPPED_WEIGHTS),
        load_dataset(rendered_dataset).splits["train"][:6],
    )
    spec = shipped.header.spec.model_copy(update={"size": 416})
    bare = [Sample(each.path, each.width, each.height) for each in labelled]
    ignored = [
        Sample(each.path, each.width, each.height, ignored=np.array([[0, 0, 416, 240]]))
        for each in labelled
    ]
    counts = [
        len(false_alarms(shipped.network(), spec, each, choose_hardware("cpu")))
        for each in (bare, labelled, ignored)
    ]
    assert counts[0] > counts[1] >= counts[2] == 0


def test_a_loss_that_is_not_finite_names_its_images(cli, rendered_dataset, tmp_path):
    broken = load_checkpoint(SHIPPED_WEIGHTS)
    broken.weights["heads.0.classes.bias"][:] = torch.nan
    broken.save(tmp_path / "broken.safetensors")
    error = cli(
        "train",
        rendered_dataset,
        *QUICK,
        "--steps",
        2,
        "--from",
        tmp_path / "broken.safetensors",
        "--out",
        tmp_path / "run",
        status=2,
    ).err
    assert "not finite at step 0" in error
    assert ".jpg" in error


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(SHIPPED_WEIGHTS.read_bytes()[:100_000])
    with pytest.raises(UserError, match="damaged"):
        load_checkpoint(tmp_path / "cut.safetensors")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_muon_multiplies_in_bf16_only_where_the_hardware_does(dtype):
    layer = torch.nn.Conv2d(4, 8, 1).to(memory_format=torch.channels_last)
    optimiser = Optimiser(layer, Recipe(), Hardware(torch.device("cpu"), dtype))
    used, before = set(), layer.weight.detach().clone()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, _types, args=(), kwargs=None):
            if function is torch.ops.aten.addmm.default:
                used.add(args[0].dtype)
            return function(*args, **(kwargs or {}))

    with Watch():
        optimiser.step(layer(torch.randn(2, 4, 3, 3)).square().sum(), 0.1)
    assert used == {dtype}
    assert not torch.allclose(layer.weight, before, atol=1e-4)
