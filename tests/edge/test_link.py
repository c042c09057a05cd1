"""Transports, the allow-list and the byte budget, on real sockets and ptys."""

import hashlib
import os
import socket
import time
import tty
from contextlib import closing

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink

from edge.errors import UserError
from edge.mavlink.framing import Codec, load_signing_key
from edge.mavlink.link import Budget, ForbiddenMessage, Link, heartbeat
from edge.mavlink.transport import Udp, open_transport
from tests.support.parts import wait_until

BEAT = heartbeat(mavlink.MAV_TYPE_CAMERA)


@pytest.fixture
def udp():
    with closing(Udp("127.0.0.1", 0, listen=True)) as listener:
        yield listener


@pytest.mark.parametrize(
    ("system", "message"),
    [
        (1, mavlink.MAVLink_set_mode_message(1, 1, 4)),
        (1, mavlink.MAVLink_command_long_message(1, 1, mavlink.MAV_CMD_NAV_LAND, *[0] * 8)),
        (1, mavlink.MAVLink_system_time_message(0, 0)),
        (1, heartbeat(mavlink.MAV_TYPE_GCS)),
        (255, BEAT),
    ],
)
def test_nothing_that_steers_or_poses_as_a_ground_station_leaves(udp, system, message):
    with (
        closing(Udp("127.0.0.1", udp.port, listen=False)) as sender,
        pytest.raises(ForbiddenMessage),
    ):
        Link(sender, system, 100, Budget(500)).send(message)
    assert udp.read(0.05) == b""


def test_the_budget_holds_in_every_second(udp):
    random, now, sent = np.random.default_rng(0), [0.0], []
    with closing(Udp("127.0.0.1", udp.port, listen=False)) as sender:
        link = Link(sender, 1, 100, Budget(500, lambda: now[0]))
        for _ in range(1500):
            now[0] += random.choice([0.001, 0.02, 3], p=[0.6, 0.398, 0.002])
            link.send(BEAT)
            sent.append((now[0], link.sent_bytes))
    times, totals = np.array(sent).T
    a_second_before = np.r_[0, totals][np.searchsorted(times, times - 1)]
    assert 480 < (totals - a_second_before).max() <= 500
    assert totals[-1] > 5000


@pytest.mark.parametrize("key", [None, bytes(range(32))])
def test_noise_between_messages_costs_none_of_them(key):
    random, sender, stream = np.random.default_rng(0), Codec(key), b""
    for number in range(300):
        frame = sender.encode(heartbeat(mavlink.MAV_TYPE_CAMERA, number), 3, 100, number)
        # Random bytes, and a frame cut short, whose header promises more.
        stream += random.bytes(random.integers(60)) + frame[: random.integers(12)] + frame
    receiver, cuts = Codec(key), np.sort(random.integers(len(stream), size=900))
    chunks = [each.tobytes() for each in np.split(np.frombuffer(stream, np.uint8), cuts)]
    heard = [message for chunk in [*chunks, b""] for message in receiver.decode(chunk)]
    assert [each.custom_mode for each in heard] == list(range(300))


def test_a_false_start_does_not_hold_up_the_next_message_on_a_quiet_link():
    receiver, frame = Codec(), Codec().encode(BEAT, 3, 100, 0)
    heard = receiver.decode(b"\xfd\xff\0\0\0\1\1\0\0\0" + frame) + receiver.decode(b"")
    assert (len(heard), receiver.decode(b"")) == (1, [])


def test_signing_admits_only_fresh_frames_with_the_key():
    key = bytes(range(32))
    sender, receiver = Codec(key), Codec(key)
    first, second = (sender.encode(BEAT, 3, 100, number) for number in range(2))
    peer = mavlink.MAVLink(None)
    peer.signing.secret_key = key
    assert peer.decode(bytearray(first)).get_signed()
    assert len(receiver.decode(first)) == 1
    far_future = second[:-7] + b"\x7f" + second[-6:]
    others = Codec().encode(BEAT, 3, 100, 0), Codec(bytes(32)).encode(BEAT, 3, 100, 0)
    for refused in first, far_future, *others:
        assert receiver.decode(refused) == []
    assert len(receiver.decode(second) + receiver.decode(b"")) == 1


def test_key_files(tmp_path):
    def load(content):
        (tmp_path / "key").write_bytes(content)
        return load_signing_key(tmp_path / "key")

    assert load(b"\xef\xbb\xbfabc\r\n") == hashlib.sha256(b"abc").digest()
    assert load(b"aB" * 32) == b"\xab" * 32
    with pytest.raises(UserError, match="one line"):
        load(b"\n")


def test_a_second_listener_is_told_that_the_port_is_taken(udp):
    with pytest.raises(UserError, match="another program is using that port"):
        open_transport(f"udpin:127.0.0.1:{udp.port}")


def test_an_alarm_ends_the_wait_for_a_message(udp):
    udp.alarm, bell = socket.socketpair()
    with udp.alarm, bell:
        bell.send(b"!")
        began = time.monotonic()
        assert udp.read(60) == b""
        assert time.monotonic() - began < 30


def test_only_a_link_that_may_yet_appear_is_waited_for(tmp_path):
    with closing(open_transport(f"{tmp_path}/tty,57600", wait=True)) as link:
        assert ("no such device" in link.fault, link.write(b"x")) == (True, False)
    with pytest.raises(UserError, match="not a MAVLink URL"):
        open_transport("ttyTHS1", wait=True)


def test_tcp_reconnects_after_its_peer_closes():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(10)
        with closing(open_transport(f"tcp:127.0.0.1:{server.getsockname()[1]}")) as link:
            server.accept()[0].close()
            wait_until(lambda: not link.read(0.05) and not link.write(b"x"))
            wait_until(lambda: not link.read(0.05) and link.write(b"again"))
            with server.accept()[0] as peer:
                assert peer.recv(99) == b"again"


def test_a_stalled_or_unplugged_serial_port_drops_frames_and_never_blocks():
    far, near = os.openpty()
    tty.setraw(near)
    with closing(open_transport(f"{os.ttyname(near)},57600")) as link:
        os.write(far, b"hello")
        assert wait_until(lambda: link.read(0.1)) == b"hello"
        accepted = [link.write(bytes(100)) for _ in range(5000)]
        assert accepted[0]
        assert not accepted[-1]
        os.close(far)
        os.close(near)
        assert link.read(0.01) == b""
        assert not link.write(b"x")
