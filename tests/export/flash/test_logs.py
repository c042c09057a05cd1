"""`skyspot logs`, over a real sshd."""

import json
import os
import random

import pytest

from edge.files import mark_as_being_written
from edge.recording.folder import flight_name
from tests.support.sshd import HOST

SIZE = 200_000


@pytest.fixture
def flights(bare_drone):
    (folder := bare_drone.folder / "flights").mkdir(parents=True)
    (folder / "notes.txt").write_text("not a flight")
    paths = [folder / flight_name(number, 1.8e9 + number, number) for number in (1, 2, 3)]
    for seed, path in enumerate(paths):
        path.write_bytes(random.Random(seed).randbytes(SIZE))
    return paths


@pytest.fixture
def logs(cli, tmp_path):
    def run(*arguments):
        report = json.loads(cli("logs", HOST, "--out", tmp_path / "out", "--json", *arguments).out)
        return [each["state"] for each in report["flights"]]

    return run


def copy_of(path, tmp_path):
    return tmp_path / "out" / path.name


def test_only_what_is_missing_is_fetched_and_nothing_is_deleted(cli, logs, flights, tmp_path):
    assert logs("--list") == ["not downloaded"] * 3
    assert not (tmp_path / "out").exists()
    assert logs(2) == ["downloaded"]
    assert logs() == ["downloaded", "already here", "downloaded"]
    assert all(copy_of(each, tmp_path).read_bytes() == each.read_bytes() for each in flights)
    assert "no flight 9" in cli("logs", HOST, 9, status=2).err
    assert "no flights in" in cli("logs", HOST, "--folder", "elsewhere").out


@pytest.mark.parametrize("is_spoilt", [False, True])
def test_a_cut_download_carries_on(cli, logs, bare_drone, flights, tmp_path, is_spoilt):
    cable = bare_drone.sshd.cable
    size = 12_000_000  # SSH itself may hold two million bytes, which a cut loses
    flights[2].write_bytes(random.Random(0).randbytes(size))
    cable.cut_after(size * 0.8)
    assert "again to carry on" in cli("logs", HOST, 3, "--out", tmp_path / "out", status=2).err
    (part,) = (tmp_path / "out").iterdir()
    assert part.suffix == ".part"
    if is_spoilt:
        part.write_bytes(b"?" + part.read_bytes())
    cable.carried = 0
    logs(3)
    assert (cable.carried > size / 2) == is_spoilt
    assert [each.read_bytes() for each in part.parent.iterdir()] == [flights[2].read_bytes()]


def test_a_growing_flight_is_brought_up_to_date_and_never_freed(logs, flights, tmp_path):
    undated = flights[2].rename(flights[2].with_name(flight_name(3, None, 3)))
    with undated.open("rb+") as file:
        mark_as_being_written(file)
        assert logs(3, "--free") == ["downloaded, still recording"]
        file.seek(-50, os.SEEK_END)
        file.write(b"more" * 100)
        file.flush()
        logs(3)
        assert copy_of(undated, tmp_path).read_bytes() == undated.read_bytes()
    undated.rename(flights[2])
    logs(3)
    assert [each.name for each in (tmp_path / "out").iterdir()] == [flights[2].name]


def test_only_flights_that_are_safely_here_are_freed(cli, logs, flights, tmp_path):
    logs(1)
    copy = copy_of(flights[0], tmp_path)
    before = copy.stat()
    copy.write_bytes(bytes(SIZE))
    os.utime(copy, (before.st_atime, before.st_mtime))
    assert logs(1, 2, "--free") == ["differs from the copy here, kept", "downloaded, freed"]
    assert [each.exists() for each in flights] == [True, False, True]

    message = cli("logs", HOST, "--out", flights[0].parent, "--free", status=2).err
    assert "the drone's own folder" in message
    assert [each.exists() for each in flights] == [True, False, True]


def test_a_flight_cut_short_on_the_drone_does_not_replace_a_whole_copy(logs, flights, tmp_path):
    logs(3)
    os.truncate(flights[2], 100)
    assert logs("--free")[1:] == ["downloaded, freed", "shorter than the copy here, kept"]
    assert copy_of(flights[2], tmp_path).stat().st_size == SIZE
