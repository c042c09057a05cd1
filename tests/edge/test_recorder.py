"""Writing the flight log, on disks that behave and disks that do not."""

import errno
import io
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from collections import Counter

import cv2
import numpy as np
import pytest
from mcap.reader import make_reader
from mcap_ros1.decoder import DecoderFactory
from pymavlink.dialects.v20 import common as mavlink

from edge.files import is_being_written
from edge.recording import backlog, keeper, topics
from edge.recording.folder import list_flights, parse_name
from edge.recording.reader import LogReader
from edge.recording.summary import FlightSummary, objects_of
from edge.service.status import ask_status
from tests.support.data import write_video
from tests.support.logged_flight import GPS_START, Crowd, only_log, sortie, survey_frame
from tests.support.parts import ROOT, SKYSPOT, free_port, wait_until

NOISE = np.random.default_rng(0).integers(0, 256, (240, 416, 3), np.uint8)


@pytest.fixture(scope="module")
def crowd(small_bundle):
    with Crowd(small_bundle, 9) as detector:
        yield detector


def logged_frames(folder):
    try:
        return FlightSummary.of(list_flights(folder)[-1].path).frames
    except (IndexError, FileNotFoundError):  # not there yet, or just renamed
        return 0


def fly_until(flying, condition, picture=lambda _: NOISE):
    wait_until(lambda: flying.fly(1, picture) or condition())


def standard_messages(path):
    """As MCAP's own reader and its ROS decoder see them."""
    reader = make_reader(io.BytesIO(path.read_bytes()), validate_crcs=True)
    decoders = DecoderFactory()
    for schema, channel, message in reader.iter_messages():
        decode = decoders.decoder_for(channel.message_encoding, schema) or json.loads
        yield channel.topic, message.log_time / 1e9, decode(message.data)


def test_the_standard_reader_decodes_every_topic(crowd, tmp_path):
    with sortie(crowd, tmp_path, record_settings={"frames": "jpeg"}) as flying:
        flying.fly(20)
        flying.flight.events.report("camera", "frozen")
        flying.hear(mavlink.MAVLink_camera_settings_message(0, 0, float("nan"), 0), component=100)
        flying.hear(mavlink.MAVLink_statustext_message(4, b"Battery low"))
    messages = list(standard_messages(path := only_log(tmp_path)))
    counts, last = Counter(each[0] for each in messages), {t: body for t, _, body in messages}
    assert {each.name for each in topics.TOPICS if "mavlink" not in each.name} <= set(counts)
    assert counts["/frames"] == counts["/tracks"] == counts["/mavlink/ATTITUDE"] == 20
    with path.open("rb") as file:
        assert make_reader(file).get_summary().statistics.message_count == len(messages)
    assert [
        each.id for each in last["/tracks"].rows
    ] == flying.flight.onboard.health.sight.ids.tolist()
    assert (len(last["/detections"].rows), last["/frames"].width) == (9, 416)
    assert last["/position"].latitude == pytest.approx(47.3)
    assert last["/objects"].rows[0].place == pytest.approx((47.3, 8.5), abs=1e-3)
    events = [(e.name, e.message, e.level) for topic, _, e in messages if topic == "/events"]
    assert ("camera", "frozen", 4) in events
    assert last["/mavlink/CAMERA_SETTINGS"]["zoomLevel"] is None
    assert last["/mavlink/STATUSTEXT"]["text"] == "Battery low"
    assert cv2.imdecode(np.frombuffer(last["/camera"].data, np.uint8), 1).shape == (240, 416, 3)


@pytest.mark.parametrize("board_clock", [0.0, 1.7e9])
def test_gps_dates_all_that_came_before_the_fix(crowd, tmp_path, monkeypatch, board_clock):
    monkeypatch.setattr(time, "time", lambda: board_clock)
    with sortie(crowd, tmp_path) as flying:
        flying.has_fix = False
        flying.fly(20)
        wait_until(lambda: logged_frames(tmp_path) == 20)
        assert "undated" in only_log(tmp_path).name
        assert not FlightSummary.of(only_log(tmp_path)).log.clock.from_gps
        flying.has_fix = True
        flying.fly(5)
        wait_until(lambda: logged_frames(tmp_path) == 25)
        flying.fly(5)
    (stored,) = list_flights(tmp_path)
    assert list(tmp_path.iterdir()) == [stored.path]
    assert stored.start.timestamp() == pytest.approx(GPS_START, abs=2)
    messages = list(standard_messages(stored.path))
    times = [when - GPS_START for topic, when, _ in messages if topic == "/frames"]
    assert times == pytest.approx(np.arange(30) * 0.1, abs=1e-3)
    stamps = [(when, body.timestamp) for topic, when, body in messages if topic == "/pictures"]
    assert [stamp.to_sec() for _, stamp in stamps] == pytest.approx(
        [t for t, _ in stamps], abs=1e-3
    )
    first = objects_of([FlightSummary.of(stored.path)])[0].report
    assert first.first_seen == pytest.approx(GPS_START, abs=0.1)


def test_flights_with_one_clock_neither_collide_nor_change(crowd, tmp_path):
    contents = []
    for _ in range(3):
        with sortie(crowd, tmp_path) as flying:
            flying.fly(2)
            wait_until(lambda: sum(is_being_written(e.path) for e in list_flights(tmp_path)) == 1)
        contents.append(list_flights(tmp_path)[-1].path.read_bytes())
    assert [each.number for each in list_flights(tmp_path)] == [1, 2, 3]
    assert [each.path.read_bytes() for each in list_flights(tmp_path)] == contents
    assert parse_name("../flight-0001-undated-abcdef.mcap") is None


def test_each_of_900_objects_gets_a_picture_though_seen_once(small_bundle, tmp_path):
    with (
        Crowd(small_bundle, 900) as detector,
        sortie(detector, tmp_path, tracking={"confirm_frames": 1}) as flying,
    ):
        flying.fly(1, lambda _: cv2.resize(survey_frame(0), (1280, 720)))
        wait_until(
            lambda: (
                logged_frames(tmp_path)
                and len(FlightSummary.of(only_log(tmp_path)).pictures) == 900
            )
        )
    objects = objects_of([FlightSummary.of(only_log(tmp_path))])
    assert len(objects) == 900
    assert all(each.picture.startswith(b"\xff\xd8") for each in objects)


def test_frame_rate_thins_the_frames(crowd, tmp_path):
    with sortie(crowd, tmp_path, record_settings={"frames": "jpeg", "frame_rate": 2}) as flying:
        for _ in range(30):
            flying.fly(1)
            flying.settle()
    assert 4 <= FlightSummary.of(only_log(tmp_path)).images <= 7


def test_no_secret_reaches_the_log(crowd, tmp_path):
    source = "rtsp://pilot:hunter2@camera.invalid/live?token=opensesame"
    (key := tmp_path / "key").write_text("swordfish")
    sections = {"camera": {"source": source}, "mavlink": {"signing_key": str(key)}}
    with sortie(crowd, tmp_path, **sections) as flying:
        flying.fly(3)
        flying.flight.events.report("camera", f"cannot open {source}, or rtsp://a:hunter2@b")
        flying.hear(mavlink.MAVLink_setup_signing_message(1, 1, b"swordfish".ljust(32), 0))
        flying.hear(mavlink.MAVLink_wifi_config_ap_message(b"drone", b"swordfish"))
    entries = list(LogReader(only_log(tmp_path)))
    written = b"".join(each.data for each in entries)
    assert b"cannot open rtsp://" in written
    assert not [
        each for each in (b"hunter2", b"opensesame", b"swordfish", b"secret_key") if each in written
    ]


def test_a_stalled_disk_holds_up_neither_the_flight_nor_its_end(crowd, tmp_path, monkeypatch):
    is_stalled, is_over, fsync = threading.Event(), threading.Event(), os.fsync
    monkeypatch.setattr(backlog, "MAX_BYTES", 200_000)
    with sortie(crowd, tmp_path, record_settings={"frames": "png"}, wait=False) as flying:
        fly_until(flying, lambda: logged_frames(tmp_path), survey_frame)
        monkeypatch.setattr(os, "fsync", lambda d: (is_stalled.set(), is_over.wait(60), fsync(d)))
        fly_until(flying, is_stalled.is_set)
        flying.fly(200, lambda _: NOISE)
        assert flying.recorder._backlog.size <= 200_000
        assert flying.said("too slow")
    assert not is_over.is_set()
    assert "recorder" in [each.name for each in threading.enumerate()]  # closing left it behind
    is_over.set()
    wait_until(lambda: FlightSummary.of(only_log(tmp_path)).log.is_finished)
    assert flying.said("keeps up again")


def test_a_slow_disk_is_given_fewer_frames():
    queue, frame = backlog.Backlog(), topics.Entry(topics.CAMERA, 0, bytes(500_000))

    def frames_taken():
        while queue.has_room_for_frames:
            queue.add([frame])
        return len(queue.take())

    at_first = frames_taken()
    queue.note_pace(4)
    assert frames_taken() == pytest.approx(at_first / 4, abs=1)
    for _ in range(7):
        queue.note_pace(0.1)
    assert frames_taken() >= at_first


def test_the_quota_warns_then_drops_frames_then_stops_and_deletes_nothing(
    crowd, tmp_path, monkeypatch
):
    (earlier := tmp_path / "flight-0001-undated-000000.mcap").write_bytes(bytes(500_000))
    settings = {"frames": "jpeg", "quota_gb": 0.002, "frame_rate": 2}
    with sortie(crowd, tmp_path, record_settings=settings) as flying:
        fly_until(flying, lambda: flying.said("quota low, no more frames"))
        path = list_flights(tmp_path)[-1].path
        before = FlightSummary.of(path)
        flying.fly(5, lambda _: NOISE)
        wait_until(lambda: logged_frames(tmp_path) == flying.count)
        monkeypatch.setattr(crowd, "count_seen", 900)
        fly_until(flying, lambda: flying.said("quota full"))
    after = FlightSummary.of(path)
    assert 0 < before.images == after.images
    assert after.log.is_finished
    assert earlier.stat().st_size == 500_000
    assert 1e6 < sum(each.size for each in list_flights(tmp_path)) <= 2e6


def test_the_warning_comes_while_there_is_room(crowd, tmp_path):
    (tmp_path / "flight-0001-undated-000000.mcap").write_bytes(bytes(8_500_000))
    with sortie(crowd, tmp_path, record_settings={"quota_gb": 0.01}) as flying:
        flying.fly(5)
        wait_until(lambda: flying.said("quota low, 2 MB left"))
    assert logged_frames(tmp_path) == 5
    assert len(flying.said("quota")[0].summary) < 32  # so that one STATUSTEXT holds it


def test_asked_to_it_deletes_only_the_oldest_flights(crowd, tmp_path):
    for name in (
        "flight-0001-undated-000000",
        "flight-0002-undated-000000",
        "flight-0003-undated-000000",
        "mine",
    ):
        (tmp_path / f"{name}.mcap").write_bytes(bytes(1_000_000))
    with sortie(
        crowd, tmp_path, record_settings={"quota_gb": 0.003, "delete_oldest": True}
    ) as flying:
        flying.fly(3)
    assert [each.number for each in list_flights(tmp_path)] == [2, 3, 4]
    assert (tmp_path / "mine.mcap").exists()


def test_a_disk_that_fills_in_mid_write_and_recovers_loses_no_object(crowd, tmp_path, monkeypatch):
    write, is_full = os.write, threading.Event()

    def write_some(descriptor, data):
        if threading.current_thread().name != "recorder" or not is_full.is_set() or len(data) < 500:
            return write(descriptor, data)
        write(descriptor, data[:400])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "write", write_some)
    with sortie(crowd, tmp_path) as flying:
        flying.fly(1)
        wait_until(lambda: logged_frames(tmp_path))
        is_full.set()
        fly_until(flying, lambda: flying.count > 5 and flying.said("disk full"))
        assert list(standard_messages(only_log(tmp_path)))
        is_full.clear()
        wait_until(lambda: flying.said("recording again"))
    flight = FlightSummary.of(only_log(tmp_path))
    assert (flight.log.damaged, flight.log.is_finished) == (0, True)
    assert len(flight.objects()) == flying.flight.atlas.count > 0
    assert all(each.picture for each in objects_of([flight]))
    assert any("disk full" in each.text for each in flight.events)


def test_free_space_is_left_for_the_system(crowd, tmp_path):
    free = shutil.disk_usage(tmp_path).free / 1e6
    with sortie(crowd, tmp_path, record_settings={"keep_free_mb": 2 * free}) as flying:
        fly_until(flying, lambda: flying.said("disk full"))
    assert not list(tmp_path.iterdir())


def test_a_folder_that_comes_late_is_used(crowd, tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "MEASURE_SECONDS", 0)
    (obstacle := tmp_path / "card").touch()
    with sortie(crowd, obstacle / "logs") as flying:
        fly_until(flying, lambda: flying.said("cannot write"))
        obstacle.unlink()
        fly_until(flying, lambda: logged_frames(obstacle / "logs"))


def test_deleting_the_log_in_flight_does_not_lose_the_rest(crowd, tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "MEASURE_SECONDS", 0)
    with sortie(crowd, tmp_path / "logs") as flying:
        fly_until(flying, lambda: logged_frames(tmp_path / "logs") > 30)
        shutil.rmtree(tmp_path / "logs")
        fly_until(flying, lambda: logged_frames(tmp_path / "logs"))
    assert flying.said("file gone")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_run_that_is_ended_keeps_its_log(cli, small_model, tmp_path, monkeypatch, ending):
    video = write_video(tmp_path / "flight.avi", [survey_frame(0)] * 600)
    monkeypatch.setenv("SKYSPOT_SOCKET", str(tmp_path / "status"))
    link, folder = f"udpout:127.0.0.1:{free_port()}", tmp_path / "logs"
    command = (
        "run",
        "--source",
        video,
        "--mavlink",
        link,
        "--model",
        small_model,
        "--record",
        folder,
    )
    with subprocess.Popen([*SKYSPOT, *command], cwd=ROOT) as flight:
        try:
            flown = wait_until(lambda: (s := ask_status()) and s.frames >= 25 and s.frames, 60)
        finally:
            flight.send_signal(ending)
    figures = json.loads(cli("report", folder, "--json").out)
    assert figures["frames"] >= flown - 10 * (ending == signal.SIGKILL)  # 10 are a second
    assert figures["flights"][0]["finished"] == (ending == signal.SIGTERM)
    frames = [each for each in standard_messages(only_log(folder)) if each[0] == "/frames"]
    assert len(frames) == figures["frames"]


def test_a_file_is_no_folder(cli, small_model, tmp_path):
    video = write_video(tmp_path / "flight.avi", [survey_frame(0)])
    link = f"udpout:127.0.0.1:{free_port()}"
    options = "--source", video, "--mavlink", link, "--model", small_model, "--record", video
    assert "is a file" in cli("run", *options, status=2).err
