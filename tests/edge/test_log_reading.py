"""Logs and bundles that are old, cut, damaged or hostile. The fuzzer's findings are kept here."""

import io
import json
import struct
import tracemalloc
import zipfile
import zlib
from contextlib import contextmanager

import numpy as np
import pytest
import zstandard
from mcap.writer import Writer

from benchmarks import fuzz_targets
from benchmarks.fuzz_seeds import seeds
from benchmarks.fuzz_targets import STORED_LOG, sound_manifest, zipped
from edge.bundle import load_bundle
from edge.errors import UserError
from edge.recording import topics
from edge.recording.flight_file import FlightFile
from edge.recording.mcap_file import UNINDEXED_END
from edge.recording.messages import pack_image
from edge.recording.moments import Moment, moments, read_header
from edge.recording.reader import ZSTD, ZSTD_AT, Clock, LogReader
from edge.recording.summary import FlightSummary
from edge.recording.topics import Entry


@contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def written(folder, entries):
    log = FlightFile(folder, 1, next(iter(LogReader(STORED_LOG))), Clock(1.8e9, True))
    log.append(entries)
    log.close()
    return log.path


@pytest.fixture
def ticks(tmp_path):
    """Six seconds at ten messages a second, each of which holds its number."""
    return written(
        tmp_path, [Entry(topics.TELEMETRY["ATTITUDE"], n / 10, b"%d" % n) for n in range(60)]
    )


def numbers(log):
    return [int(each.data) for each in log if each.topic is not topics.FLIGHT]


def chunk_starts(data):
    return [at - ZSTD_AT for at in range(len(data)) if data.startswith(ZSTD, at)]


def test_a_log_of_format_1_still_opens(cli, tmp_path):
    figures = json.loads(cli("report", STORED_LOG, "--out", tmp_path, "--json").out)
    assert (figures["frames"], figures["logged_images"], figures["detections"]) == (8, 4, 34)
    assert figures["flights"][0]["events"][0]["text"] == "frozen. Reopening it."
    van = json.loads((tmp_path / "objects.jsonl").read_text().splitlines()[0])
    assert (van["label"], van["lat"], van["lon"]) == ("van", 47.3000363, 8.4999826)
    assert van["first_seen"] == 1_900_000_000
    # Not "identical": a later tracker may be better.
    assert json.loads(cli("replay", STORED_LOG, "--json").out)["frames"] == 8
    cli("data", "from-log", STORED_LOG, tmp_path / "set", "--every", 0)
    assert len(list((tmp_path / "set").rglob("*.jpg"))) == 4


def test_a_file_cut_at_any_byte_loses_under_a_second(ticks):
    whole = ticks.read_bytes()
    starts = chunk_starts(whole)[1:12]
    reached = [n for chunk in list(LogReader(ticks).chunks())[1:] for n in numbers(chunk)[-1:]]
    cuts = *range(120), *range(120, starts[0], 53), *range(starts[0], starts[3])
    for size in sorted([*cuts, *range(starts[3], len(whole), 17)], reverse=True):
        with ticks.open("rb+") as file:
            file.truncate(size)
        kept = numbers(log := LogReader(ticks))
        begun = max((n for at, n in zip(starts, reached, strict=False) if at < size), default=-1)
        assert kept == list(range(len(kept)))
        assert begun - len(kept) < 10
        assert (log.damaged, log.is_finished) == (0, False)


@pytest.mark.parametrize("size", [0, 5, 60, 4000, 20_000])
def test_a_cut_file_gives_a_report(cli, tmp_path, size):
    (cut := tmp_path / "cut.mcap").write_bytes(STORED_LOG.read_bytes()[:size])
    ended = cli("report", cut, "--json")
    assert "cut off" in ended.err
    assert json.loads(ended.out)["frames"] < 8


def test_damage_costs_only_the_chunks_that_it_touches(ticks):
    whole, random = ticks.read_bytes(), np.random.default_rng(0)
    starts = chunk_starts(whole)
    for trial in range(300):
        place, length = random.integers(starts[1], starts[8]), random.integers(1, 60)
        noise = bytes(length) if trial % 2 else random.bytes(length)
        ticks.write_bytes(whole[:place] + noise + whole[place + length :])
        kept = numbers(log := LogReader(ticks))
        assert kept == sorted(set(kept))
        assert len(kept) >= 60 - 2 * 7
        assert kept[-1] == 59
        assert log.damaged or len(kept) == 60


def test_zeros_after_a_power_cut_are_no_damage(ticks):
    whole = ticks.read_bytes()
    ticks.write_bytes(whole[: chunk_starts(whole)[5]] + bytes(200_000))
    assert 20 < len(numbers(log := LogReader(ticks))) < 60
    assert not log.damaged


@pytest.mark.parametrize("claim", ["honest", "small", "absurd"])
def test_a_bomb_in_a_log_is_skipped(ticks, claim):
    whole, bomb = ticks.read_bytes(), zstandard.compress(bytes(200 << 20))
    size = {"honest": 200 << 20, "small": 1000, "absurd": 1 << 62}[claim]
    body = struct.pack("<16xQI", size, 0) + ZSTD + struct.pack("<Q", len(bomb)) + bomb
    length, at = size if claim == "absurd" else len(body), chunk_starts(whole)[3]
    ticks.write_bytes(whole[:at] + struct.pack("<BQ", 6, length) + body + whole[at:])
    with little_memory():
        assert numbers(log := LogReader(ticks)) == list(range(60))
    assert log.damaged == 1


def test_a_file_of_false_chunks_is_given_up(ticks):
    whole = ticks.read_bytes()
    false = struct.pack("<BQ16xQI", 6, 500_000, 9, 0) + ZSTD
    ticks.write_bytes(whole[: chunk_starts(whole)[1]] + false * 100_000 + UNINDEXED_END)
    assert not numbers(log := LogReader(ticks))
    assert log.damaged < 1000


def test_what_compresses_like_a_bomb_is_still_logged(tmp_path):
    entry = Entry(topics.CAMERA, 0, bytes(1 << 20))
    assert list(LogReader(written(tmp_path, [entry])))[-1].data == entry.data


def huge_png():
    size = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0)
    parts = (
        struct.pack(">I", len(e) - 4) + e + struct.pack(">I", zlib.crc32(e))
        for e in (size, b"IDAT")
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def test_an_image_that_is_not_its_frames_size_is_not_decoded(tmp_path):
    bomb = pack_image("camera", huge_png(), "png")
    entries = [
        e._replace(data=bomb) if e.topic is topics.CAMERA else e for e in LogReader(STORED_LOG)
    ]
    log = LogReader(written(tmp_path, entries[1:]))
    assert not any(isinstance(e, Moment) for e in moments(log, read_header(log), with_images=True))
    assert log.damaged == 4


def test_other_files_are_named_for_what_they_are(cli, tmp_path):
    with (foreign := tmp_path / "robot.mcap").open("wb") as file:
        (writer := Writer(file)).start()
        writer.finish()
    (newer := tmp_path / "newer.mcap").write_bytes(
        STORED_LOG.read_bytes().replace(b"format 1", b"format 2")
    )
    assert "not a Skyspot flight log" in cli("report", foreign, status=2).err
    assert "not a Skyspot flight log" in cli("replay", __file__, status=2).err
    assert "Upgrade Skyspot" in cli("report", newer, status=2).err
    assert FlightSummary.of(STORED_LOG).log.is_finished


def changed_manifest(**fields):
    return zipped(json.dumps(json.loads(sound_manifest()) | fields).encode())


def with_member(name, content, declared=None):
    stream = io.BytesIO(changed_manifest(sha256={"float.onnx": "HASH", name: ""}))
    with zipfile.ZipFile(stream, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(name, content)
        archive.getinfo(name).file_size = declared or len(content)
    return stream.getvalue()


HOSTILE_BUNDLES = {
    "only deflate": lambda: zipped(sound_manifest(), zipfile.ZIP_LZMA),
    "levels is wrong": lambda: changed_manifest(levels=[[8, 0]]),
    "input.fixed is wrong": lambda: changed_manifest(input={"long_side": 64, "fixed": [0, 10**9]}),
    "input.placement is wrong": lambda: changed_manifest(
        input={"long_side": 64, "placement": [999, False, False]}
    ),
    "surrogates": lambda: changed_manifest(labels=["\ud800"]),
    "corrupt": lambda: changed_manifest(peak_activation=float("nan")),
    "more than 4 MiB": lambda: zipped(b" " * (5 << 20)),
    "100 times its size": lambda: with_member("int8.onnx", bytes(80 << 20)),
    "Bad CRC": lambda: with_member("int8.onnx", bytes(80 << 20), declared=10),
    "unpacks to more": lambda: with_member("inner.npz", with_member("a.npy", bytes(80 << 20))),
    "picture of 30000": lambda: with_member("reference.png", huge_png()),
}


@pytest.mark.parametrize("cause", HOSTILE_BUNDLES)
def test_a_hostile_bundle_is_refused_unopened(tmp_path, cause):
    (path := tmp_path / "model.skyspot").write_bytes(HOSTILE_BUNDLES[cause]())
    with little_memory(), pytest.raises(UserError, match=cause):
        load_bundle(path)


@pytest.mark.parametrize("name", fuzz_targets.TARGETS)
def test_random_changes_are_read_or_refused(tmp_path, name):
    """Any exception but a UserError fails. It also keeps the fuzzer's targets working."""
    random = np.random.default_rng(0)
    for seed in seeds()[name]:
        for changes in range(20):
            data = np.frombuffer(seed, np.uint8).copy()
            data[random.integers(len(data), size=changes)] = random.integers(256, size=changes)
            fuzz_targets.TARGETS[name](data.tobytes(), tmp_path)
