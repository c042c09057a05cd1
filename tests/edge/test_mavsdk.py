"""MAVSDK as an independent peer of `skyspot run`."""

import json
import subprocess
import threading
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink

from edge.mavlink import packets
from edge.mavlink.transport import Udp
from tests.support import world
from tests.support.data import view_of_traffic, write_video
from tests.support.parts import ROOT, SKYSPOT, free_port, wait_until

HEIGHT = 50.0


@pytest.fixture
def station():
    """MAVSDK, and the port that it listens on."""
    mavsdk = pytest.importorskip("mavsdk")
    setup = mavsdk.Configuration.create_with_component_type(mavsdk.ComponentType.GROUND_STATION)
    with mavsdk.Mavsdk(setup) as sdk:
        sdk.add_any_connection(f"udpin://127.0.0.1:{(port := free_port())}")
        yield sdk, port


def fly(stack, *arguments):
    process = stack.enter_context(
        subprocess.Popen([*SKYSPOT, "run", *map(str, arguments)], cwd=ROOT)
    )
    stack.callback(process.terminate)


def listen(system, *names):
    from mavsdk.plugins.mavlink_direct import MavlinkDirect

    direct, heard = MavlinkDirect(system), []
    for name in names:
        direct.subscribe_message(name, lambda message, _: heard.append(message))
    return lambda name: [
        json.loads(each.fields_json) for each in heard if direct and each.message_name == name
    ]


def hover(companion, radio, done):
    """An autopilot of system 9 that hangs still, and routes between its two ports."""
    began = time.monotonic()
    while not done.is_set():
        pose = world.pose_messages(time.monotonic() - began, np.array([0, 0, -HEIGHT]))
        for source, target in (companion, radio), (radio, companion):
            for message in world.autopilot_heartbeat(), *pose:
                source.write(message.pack(mavlink.MAVLink(None, 9, 1)))
            while data := source.read(0.02):
                target.write(data)


def test_it_receives_the_highways_objects_with_no_autopilot(station, shared):
    sdk, port = station
    with ExitStack() as stack:
        fly(
            stack, "--source", shared / "video/highway.mp4", "--mavlink", f"udpout:127.0.0.1:{port}"
        )
        heard = listen(wait_until(sdk.get_systems, 90)[0], "TUNNEL")

        def objects():
            data = (bytes(each["payload"][: each["payload_length"]]) for each in heard("TUNNEL"))
            lists = (each for _, each in map(packets.decode, data) if type(each) is packets.Objects)
            return [record for each in lists for record in each.records]

        assert all(each.place is None for each in wait_until(objects))


def test_it_finds_the_camera_selects_an_object_and_gets_its_status(station, tmp_path):
    from mavsdk.plugins.camera import Camera

    (sdk, port), done, size = station, threading.Event(), np.array([640, 360])
    frame, truth = view_of_traffic(0, tuple(size), 12)
    box = truth.xyxy[truth.class_ids == 3][0]
    centre = (box[:2] + box[2:]) / 2
    hfov = np.degrees(2 * np.arctan(size[0] / 2 / 12 / HEIGHT))
    with ExitStack() as stack:
        companion = stack.enter_context(closing(Udp("127.0.0.1", 0, listen=True)))
        radio = stack.enter_context(closing(Udp("127.0.0.1", port, listen=False)))
        (router := threading.Thread(target=hover, args=(companion, radio, done))).start()
        stack.callback(router.join)
        stack.callback(done.set)
        system = wait_until(sdk.get_systems)[0]
        image, geo = "CAMERA_TRACKING_IMAGE_STATUS", "CAMERA_TRACKING_GEO_STATUS"
        camera, heard = Camera(system), listen(system, image, geo, "STATUSTEXT")
        video = write_video(tmp_path / "still.avi", [frame] * 900)
        link = "--mavlink", f"udpout:127.0.0.1:{companion.port}", "--budget", 4000
        fly(stack, "--source", video, *link, "--hfov", hfov, "--alert", "car,van")

        (found,) = wait_until(lambda: camera.camera_list().cameras, 90)
        assert (found.component_id, found.vendor_name) == (100, "Skyspot")
        wait_until(
            lambda: any(
                " at 47.3" in each["text"] or " at 47.2" in each["text"]
                for each in heard("STATUSTEXT")
            )
        )
        camera.track_point(100, *(centre / size).tolist(), 0.02)
        status, where = (
            wait_until(lambda: [m for m in heard(name) if m["tracking_status"] == 1])[0]  # noqa: B023
            for name in (image, geo)
        )
        camera.track_rectangle(100, *(box / np.tile(size, 2)).tolist())
        camera.track_stop(100)
    edges = [status[f"rec_{name}"] for name in ("top_x", "top_y", "bottom_x", "bottom_y")]
    assert np.abs(edges * np.tile(size, 2) - box).max() < 12
    metres = world.to_metres((where["lat"] / 1e7, where["lon"] / 1e7))
    assert np.linalg.norm(metres - ((centre - size / 2) / 12)[::-1] * (-1, 1)) < 1
