"""Transports, the allow-list and the byte budget, on real sockets and ptys."""

import os
import socket
import tty
from contextlib import closing

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink

from edge.errors import UserError
from edge.mavlink.link import Budget, Decoder, ForbiddenMessage, Link, heartbeat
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


def test_the_budget_holds_over_every_span(udp):
    random, now, sent = np.random.default_rng(0), [0.0], []
    with closing(Udp("127.0.0.1", udp.port, listen=False)) as sender:
        link = Link(sender, 1, 100, Budget(500, lambda: now[0]))
        for _ in range(1500):
            now[0] += random.choice([0.001, 0.02, 3], p=[0.6, 0.398, 0.002])
            link.send(BEAT)
            sent.append((now[0], link.sent_bytes))
    times, totals = np.array(sent).T
    excess = totals - 500 * times
    assert (excess - np.minimum.accumulate(excess)).max() <= link.budget.burst
    assert totals[-1] > 5000


def test_messages_survive_noise_between_them():
    random, decode, heard = np.random.default_rng(0), Decoder(), []
    frame = bytes(BEAT.pack(mavlink.MAVLink(None, 3, 100)))
    for _ in range(200):
        heard += decode(random.bytes(random.integers(40))) + decode(frame[:7]) + decode(frame[7:])
    assert {each.get_type() for each in heard} == {"HEARTBEAT"}
    assert len(heard) > 100


def test_a_second_listener_is_told_that_the_port_is_taken(udp):
    with pytest.raises(UserError, match="another program is using that port"):
        open_transport(f"udpin:127.0.0.1:{udp.port}")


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
