"""The status socket, and the parts that decide what a fault leads to."""

import os
import socket
import stat
from contextlib import closing

import pytest
from pymavlink.dialects.v20 import common as mavlink

from edge.events import Events
from edge.mavlink.contact import Contact
from edge.service import server, status
from edge.service.server import StatusServer
from edge.service.status import ServiceStatus, ask_status
from edge.service.surroundings import Surroundings
from edge.shedding import Shedder
from tests.support import world
from tests.support.parts import wait_until


def serving(path, pid):
    return closing(StatusServer(path, lambda: ServiceStatus(pid, faults={"camera": "lost"})))


def test_a_stale_socket_is_replaced_however_long_its_path(tmp_path):
    path = tmp_path / ("long" * 40) / "status.sock"
    assert ask_status(path) is None
    path.parent.mkdir()
    with socket.socket(socket.AF_UNIX) as stale, status.short_address(path) as address:
        stale.bind(address)
    assert ask_status(path) is None
    with serving(path, 1):
        assert ask_status(path) == ServiceStatus(1, faults={"camera": "lost"})
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not path.exists()


def test_a_second_run_leaves_the_socket_alone_until_the_first_ends(tmp_path):
    path = tmp_path / "status.sock"
    with serving(path, 1) as first:
        with serving(path, 2):
            assert ask_status(path).pid == 1
        with serving(path, 3):
            assert ask_status(path).pid == 1
            first.close()
            assert wait_until(lambda: ask_status(path)).pid == 3
            path.unlink()  # as a cleaner of caches would
            assert wait_until(lambda: ask_status(path)).pid == 3


def test_a_file_in_the_sockets_place_is_kept(tmp_path, capsys):
    (path := tmp_path / "notes").write_text("mine")
    with serving(path, 1):
        assert "SKYSPOT_SOCKET" in capsys.readouterr().err
    assert path.read_text() == "mine"


def test_neither_end_talks_to_another_user(tmp_path, monkeypatch):
    path, other = tmp_path / "status.sock", os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other)
    with serving(path, 1):
        with monkeypatch.context() as trusting_client:
            trusting_client.setattr(status, "is_own_user", lambda _: True)
            assert ask_status(path) is None
        monkeypatch.setattr(server, "is_own_user", lambda _: True)
        assert ask_status(path) is None


def test_armed_is_known_only_from_our_own_autopilots_fresh_heartbeat():
    contact, beat = Contact(0), world.autopilot_heartbeat()
    contact.hear(world.sent(beat, system=2), (1, 100), 0)
    assert contact.armed(0) is None
    contact.hear(world.sent(beat), (1, 100), 1)
    assert [contact.armed(now) for now in (1, 3.9, 4.1)] == [False, False, None]
    beat.base_mode = mavlink.MAV_MODE_FLAG_SAFETY_ARMED
    contact.hear(world.sent(beat), (1, 100), 5)
    contact.hear(world.sent(world.autopilot_heartbeat(), component=2), (1, 100), 5.5)
    assert [contact.armed(now) for now in (6, 9)] == [True, None]
    assert not contact.answers(6)


class Board:
    """Frames whose views cost `costs` seconds each, times the slowdown."""

    def __init__(self, costs):
        self.events, self.costs, self.now = Events(), costs, 0
        self.shedder = Shedder(0.1, len(costs), self.events)

    def run(self, seconds, slowdown=1):
        latencies, end = [], self.now + seconds
        while self.now < end:
            detecting = sum(self.costs[: self.shedder.views]) * slowdown
            latencies.append(detecting + 0.005)
            self.now += latencies[-1]
            self.shedder.note(latencies[-1], detecting, self.now)
        return latencies


@pytest.mark.parametrize(("slowdown", "views"), [(1.1, 6), (2, 3), (5, 1)])
def test_views_are_shed_to_hold_the_deadline_and_come_back(slowdown, views):
    board = Board([0.013] * 6)
    board.run(5)
    board.run(0.01, slowdown=50)  # one slow frame
    assert (board.run(1)[-1], board.events.faults) == (pytest.approx(0.083), {})
    assert max(board.run(30, slowdown)[5:]) <= 0.1
    assert board.shedder.views == views
    board.run(10)
    assert (board.shedder.views, board.events.faults) == (6, {})


def test_views_come_back_even_if_they_only_just_fit():
    board = Board([0.045] * 2)
    board.run(5, slowdown=2)
    assert board.shedder.views == 1
    board.run(120)
    assert (board.shedder.views, board.events.faults) == (2, {})


def test_a_costly_view_is_tried_ever_more_seldom_and_one_view_too_slow_is_told():
    board = Board([0.02, 0.2])
    board.run(200)
    assert sum(each > 0.1 for each in board.run(120)) <= 15
    board.run(5, slowdown=9)
    assert "over 100 ms" in board.events.faults["deadline"].text


def test_heat_is_told_until_the_board_has_stayed_cool(tmp_path):
    (device := tmp_path / "sys/class/thermal/cooling_device0").mkdir(parents=True)
    (device / "type").write_text("cpufreq-cpu0\n")
    events, surroundings, seen = Events(), Surroundings(tmp_path), []
    for now, state in (0, 0), (5, 3), (10, 0), (40, 0):
        (device / "cur_state").write_text(f"{state}\n")
        surroundings.report(events, now)
        seen.append("board" in events.faults)
    assert seen == [False, True, True, False]
