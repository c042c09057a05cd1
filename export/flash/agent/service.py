"""The running service: whether the vehicle is armed, restarting it, and seeing it detect."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from edge.errors import UserError
from edge.files import cache_folder
from export.flash.agent.wire import Message

UNIT = "skyspot.service"
RESTART = "systemctl", "restart", UNIT
RESTART_SECONDS = 180
STEADY_SECONDS = 2.0


def output_of(*command: str, seconds: float = 20) -> str | None:
    """None if the command is missing, fails or hangs."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
            check=True,
        ).stdout.strip()
    return None


def unit_property(name: str) -> str:
    return output_of("systemctl", "show", f"--property={name}", "--value", UNIT) or ""


def serves(folder: Path) -> bool:
    return unit_property("WorkingDirectory") == str(folder)


def may_restart() -> bool:
    return output_of("sudo", "-n", "-l", *RESTART) is not None


def status_socket() -> Path:
    return Path(os.environ.get("SKYSPOT_SOCKET") or cache_folder() / "status.sock").absolute()


def status() -> Message:
    """The fields of `edge.service.status`, which needs a runtime. Empty if nothing answers."""
    path = status_socket()
    with suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(3)
        os.chdir(path.parent)  # a socket's address holds only 108 bytes
        connection.connect(path.name)
        with connection.makefile("rb") as answer:
            return dict(json.loads(answer.read(1 << 16)))
    return {}


def refuse_if_armed(bench: bool) -> None:
    now = status()
    if now.get("armed"):
        raise UserError("The vehicle is armed. Land and disarm it first.")
    if now.get("armed") is None and not bench:
        cause = "the service does not hear the autopilot" if now else "no service is running"
        raise UserError(
            f"Cannot tell whether the vehicle is armed: {cause}. "
            "If it is safely on the ground, add --bench."
        )


def restart(pause: Callable[[], None]) -> None:
    """systemd answers once the service says that it is ready."""
    child = subprocess.Popen(
        ["sudo", "-n", *RESTART],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    deadline = time.monotonic() + RESTART_SECONDS
    while child.poll() is None:
        if time.monotonic() > deadline:
            raise UserError(f"The service was not ready after {RESTART_SECONDS} s.")
        pause()
    said = child.communicate()[0].strip().partition("\n")[0].rstrip(".")
    if child.returncode:
        raise UserError(f"The service did not start: {said}.")


def last_words() -> list[str]:
    journal = output_of("journalctl", f"--unit={UNIT}", "--lines=12", "--output=cat", "--quiet")
    return (journal or "").splitlines()


def confirm(
    model: str,
    restarted: float,
    bench: bool,
    seconds: float,
    pause: Callable[[], None],
    steady_seconds: float = STEADY_SECONDS,
) -> Message:
    """The status of a new process that has run `model` steadily."""
    deadline, pid = time.monotonic() + seconds, None
    since: tuple[float, int] | None = None
    while True:
        now, moment = status(), time.monotonic()
        is_new = now.get("model") == model and now["uptime_s"] <= moment - restarted + 1
        if is_new and (pid := pid or now["pid"]) != now["pid"]:
            raise UserError("The service started, and then crashed.")
        lack = _lack(now, bench) if is_new else "it does not answer"
        if now and not is_new:
            lack = f"another `skyspot run` (process {now['pid']}) answers in its place"
        if lack:
            since = None
        elif since is None:
            since = moment, now["frames"]
        elif moment - since[0] >= steady_seconds:
            if now["frames"] > since[1] or now["state"] != "detecting":
                return now
            lack = "its count of frames stands still"
        if lack and moment > deadline:
            raise UserError(f"The service is not working after {seconds:g} s: {lack.rstrip('.')}.")
        pause()


def _lack(now: Message, bench: bool) -> str:
    state, faults = now["state"], now["faults"]
    if "detector" in faults or state == "stalled":
        return str(faults.get("detector", "inference has stalled"))
    if bench:
        return "it is still starting" if state == "starting" and "camera" not in faults else ""
    if state != "detecting":
        return f"{faults.get('camera', f'its state is: {state}')} (--bench waives the camera)"
    # The version before heard it, or the flash would not have come this far.
    return "" if now["autopilot"] else f"it does not hear the autopilot on {now['link']}"
