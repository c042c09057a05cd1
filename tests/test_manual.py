"""The README's commands run as they are written. `.ci/run` itself runs its `make` commands."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import closing

import cv2
import pytest
import typer

from edge.cli import build_app
from tests.support.data import view_of_traffic, write_video
from tests.support.drone import Drone, offer_what_is_installed
from tests.support.parts import ROOT, free_port
from tests.support.sshd import HOST
from tests.support.vehicle import SerialCable, Vehicle

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORTER = {
    "bench": "--duration 0.5",
    "train": "--steps 2 --size 416 --crop 96 --batch 4 --validations 1",
    "export": "--no-calibrate",
    "doctor": "--only service,serial,link-in,link-out,ground,disk",  # the rest need a quiet machine
}


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text().replace("\\\n", ""), re.DOTALL)
    parts = (part for line in "".join(blocks).splitlines() for part in line.split("&&"))
    lines = (shlex.split(part, comments=True) for part in parts)
    return [words[1:] for words in lines if words[:1] == ["skyspot"]]


def test_the_readmes_commands(cli, rendered_dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = view_of_traffic(0, (640, 360), 10)[0]
    (tmp_path / "photos").mkdir()
    cv2.imwrite("photos/a.jpg", frame)
    write_video(tmp_path / "flight.mp4", [frame] * 20)
    write_video(tmp_path / "camera.avi", [frame[:180, :320]] * 900, rate=5)
    (tmp_path / "my-data").symlink_to(rendered_dataset)
    offer_what_is_installed(monkeypatch, tmp_path / "index")
    cable, port = SerialCable(tmp_path / "tty"), str(free_port())
    cable.plug()
    (tmp_path / "survey.yaml").write_text(
        f"camera:\n  source: camera.avi\nmavlink:\n  url: {cable.url}\nrecord:\n  folder: flights\n"
    )
    with (
        closing(Vehicle(cable)) as vehicle,
        closing(Drone(tmp_path / "drone", monkeypatch, real_runtime=True)),
    ):
        vehicle.has_ground = True
        vehicle.boot()
        for written in commands_in(PAGES[0]):
            words = [each.replace("14550", port).replace("crew@drone", HOST) for each in written]
            if words[0] == "ground":
                command = sys.executable, "-m", "edge", *words, "--no-browser", "--duration=120"
                ground = subprocess.Popen(command, stderr=subprocess.PIPE)
                ground.stderr.readline()
            else:
                cli(*words, *SHORTER.get(words[0], "").split())
            if words[0] == "run":
                ground.terminate()
                ground.communicate()
    assert len((tmp_path / "found.jsonl").read_text().splitlines()) == 21
    assert json.loads((tmp_path / "found.geojson").read_text())["features"]
    assert list(tmp_path.rglob("*.html"))
    assert len(list((tmp_path / "flights").glob("*.mcap"))) == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda each: each.name)
def test_every_flag_in_the_manual_exists(page):
    for words in commands_in(page):
        command = typer.main.get_command(build_app(words[0])).commands[words[0]]
        command = command.commands[words[1]] if hasattr(command, "commands") else command
        known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r"--[a-z][\w-]*", " ".join(words))) <= known, words


@pytest.mark.parametrize("page", PAGES, ids=lambda each: each.name)
def test_every_link_in_the_manual_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
