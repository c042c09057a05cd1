"""Naming a drone, and running a command on it."""

import random
from contextlib import closing, suppress

import pytest

from edge.errors import UserError
from edge.ssh import Target, run_skyspot
from tests.support.drone import Drone
from tests.support.sshd import HOST


@pytest.mark.parametrize(
    ("text", "host", "folder"),
    [
        ("crew@10.0.0.2 ", "crew@10.0.0.2", ".skyspot"),
        ("my-drone", "my-drone", ".skyspot"),
        ("crew@[fe80::1%usb0]:~/a b", "crew@fe80::1%usb0", "a b"),
        ("crew@drone:/data/sky", "crew@drone", "/data/sky"),
        ("ssh://crew@drone:2222/", "ssh://crew@drone:2222", ".skyspot"),
        ("ssh://drone/data", "ssh://drone", "/data"),
        ("/media/card@2/x:y", None, "/media/card@2/x:y"),
    ],
)
def test_targets(text, host, folder):
    assert Target.parse(text) == Target(text.strip(), host, folder)


@pytest.mark.parametrize("text", ["", "-oProxyCommand=x", "a b", "crew@", "a@b:22", "http://x"])
def test_what_is_not_a_target(text):
    with pytest.raises(UserError, match="ssh://"):
        Target.parse(text)


def test_no_text_gives_a_host_that_could_be_an_option_or_a_command():
    chance = random.Random(0)
    pieces = ["ssh://", *"ab1@:/.-[]~ ;$`'\n%"]
    for _ in range(5000):
        with suppress(UserError):
            host = Target.parse("".join(chance.choices(pieces, k=chance.randrange(7)))).host
            assert host is None or not (host[0] == "-" or set(host) & set(" ;$`'\n"))


def test_arguments_arrive_as_text(tmp_path, monkeypatch):
    with closing(Drone(tmp_path / "drone", monkeypatch)) as drone:
        with pytest.raises(UserError, match="not installed"):
            run_skyspot(Target.parse(HOST), ["doctor"])
        (script := drone.folder / "current/skyspot").parent.mkdir(parents=True)
        script.write_text('#!/bin/sh\nprintf "%s|" "$@"; exit 1\n')
        script.chmod(0o755)
        words = ["a b", "$HOME", "it's; `x`", "×"]
        assert run_skyspot(Target.parse(HOST), words) == (1, "|".join(words) + "|")
