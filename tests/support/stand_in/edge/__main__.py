"""A runtime that starts at once, for tests that flash dozens of times. Others use the real one.

It behaves as the drone's control.json says: armed or not, and with which fault for which model.
"""

import hashlib
import json
import os
import socket
import sys
import time
from pathlib import Path

CONTROL = Path(os.environ["DRONE_CONTROL"])
VERSION = Path(os.environ["SKYSPOT_FLASHED"])
MODEL = hashlib.sha256((VERSION / "model.skyspot").read_bytes()).hexdigest()


def control():
    return json.loads(CONTROL.read_text())


def fault():
    return control()["faults"].get(MODEL)


def build():
    if fault() == "build":
        sys.exit("Error: The new engine is refused.")
    while fault() == "slow build":
        time.sleep(0.05)


def doctor():
    is_wrong = fault() == "self-test"
    check = {
        "name": "engine",
        "result": "failed" if is_wrong else "ok",
        "found": "Its logits are off." if is_wrong else "It gives the reference outputs.",
        "remedy": "",
        "figures": {"milliseconds": 5.0},
    }
    print(json.dumps({"ok": not is_wrong, "checks": [check]}))
    sys.exit(int(is_wrong))


def run():
    if fault() == "start":
        sys.exit(2)
    path, began = Path(os.environ["SKYSPOT_SOCKET"]), time.monotonic()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    os.chdir(path.parent)
    listener = socket.create_server(path.name, family=socket.AF_UNIX)
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(
        b"READY=1", os.environ["NOTIFY_SOCKET"].replace("@", "\0")
    )
    while True:
        with listener.accept()[0] as connection:
            uptime, armed, now = time.monotonic() - began, control()["armed"], fault()
            if now == "crash" and uptime > 0.7:
                sys.exit(1)
            armed = None if now == "deaf" else armed
            status = {
                "pid": os.getpid(),
                "uptime_s": uptime,
                "model": MODEL,
                "engine": "a stand-in",
                "state": "no frames" if now == "blind" else "detecting",
                "faults": {"camera": "not plugged in"} if now == "blind" else {},
                "frames": 0 if now in ("blind", "stuck") else int(uptime * 30),
                "fps": 30,
                "link": "/dev/ttyTHS1,57600",
                "armed": armed,
                "autopilot": None if armed is None else "px4",
            }
            connection.sendall(json.dumps(status).encode())


{"build": build, "doctor": doctor, "run": run}[sys.argv[1]]()
