"""The packet format, and the decoder that docs/mavlink.md prints."""

import re

import numpy as np
import pytest

from edge.geo.pose import HeightSource, Lack
from edge.mavlink import packets
from edge.mavlink.records import Record
from tests.support import world
from tests.support.parts import ROOT


def data_of(packet):
    message = world.sent(packets.to_message(0xABCDEF, packet))
    assert message.payload_length <= 88
    return bytes(message.payload[: message.payload_length])


def through_the_link(packet):
    run, heard = packets.decode(data_of(packet))
    assert run == 0xABCDEF
    return heard


def random_lists():
    random = np.random.default_rng(0)
    for centre in [(0, 179.999), (0, -180), *random.uniform((-85, -180), (85, 180), (100, 2))]:
        places = (centre + random.uniform(-0.029, 0.029, (7, 2)) + 180) % 360 - 180
        yield tuple(
            Record(
                int(random.integers(1, 65536)),
                int(random.integers(256)),
                random.random(),
                *np.exp(random.uniform(0, 11, 2)),
                tuple(place),
                np.exp(random.uniform(0, 6.2)),
                HeightSource(random.integers(4)),
                bool(random.integers(2)),
            )
            for place in places
        )


def test_objects_survive_to_within_the_documented_steps():
    for records in random_lists():
        for sent, got in zip(
            records, through_the_link(packets.Objects(9, records)).records, strict=True
        ):
            assert (got[:2], got.source, got.moving) == (sent[:2], sent.source, sent.moving)
            assert np.linalg.norm(world.to_metres(got.place, sent.place)) < 0.16
            assert -0.051 <= got.error - sent.error <= 0.12 * sent.error + 0.051
            assert got.score == pytest.approx(sent.score, abs=0.022)
            assert got.since + 1 == pytest.approx(sent.since + 1, rel=0.006)
            assert got.age + 1 == pytest.approx(sent.age + 1, rel=0.024)


def test_the_decoder_in_the_docs_works():
    (source,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/mavlink.md").read_text("utf-8"), re.S
    )
    exec(source, names := {})
    for records in random_lists():
        for sent, got in zip(
            records, names["objects"](data_of(packets.Objects(9, records))), strict=True
        ):
            assert (got["id"], got["class"]) == sent[:2]
            assert np.linalg.norm(world.to_metres((got["lat"], got["lon"]), sent.place)) < 0.16
            assert sent.error <= got["error_m"] <= sent.error * 1.12
            assert got["age_s"] + 1 == pytest.approx(sent.age + 1, rel=0.024)


def test_the_other_packets_survive():
    unlocated = Record(1, 2, 1.0, 0, 0, in_frame=(0.25, 1.0))
    corners = tuple(
        tuple(world.to_place(each)) for each in np.array([(90, -50), (90, 50), (-9, 30), (-9, -30)])
    )
    status = packets.Status(
        "detecting", Lack.NOTHING, True, 30, 4, 500, world.ORIGIN, 80, 270, corners
    )
    for packet in (
        packets.Objects(1, (unlocated,)),
        packets.Status("no frames", Lack.GIMBAL),
        packets.Piece(7, 0xBEEF, 19, 20, bytes(packets.PIECE_BYTES)),
        packets.Request(7, 0b101),
        packets.Notice(True, "camera", "frozen"),
    ):
        assert through_the_link(packet) == packet
    heard = through_the_link(status)
    assert heard[:-1] == status[:-1]
    assert world.to_metres(heard.footprint) == pytest.approx(world.to_metres(corners), abs=0.35)


def test_names_are_cut_between_characters_and_split_over_packets():
    names = ["é" * 30, "", *(f"class {number}" for number in range(254))]
    heard = [through_the_link(each) for each in packets.label_packets(names)]
    by_index = {index: name for each in heard for index, name in enumerate(each.names, each.first)}
    assert by_index == dict(enumerate(["é" * 20, *names[1:]]))


def test_garbage_and_other_versions_never_crash():
    random, decoded = np.random.default_rng(0), 0
    for _ in range(5000):
        kind = random.integers(0x10, 0x18)
        decoded += bool(packets.decode(bytes([kind]) + random.bytes(random.integers(90))))
    assert 100 < decoded < 2500
    assert packets.decode(b"\x25" + data_of(packets.Request(1))[1:]) is None
