"""The running service: whether the vehicle is armed, restarting it, and seeing it detect."""

import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from edge.errors import UserError
from edge.service.status import ServiceStatus, ask_status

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


def refuse_if_armed(bench: bool) -> None:
    now = ask_status()
    if now and now.armed:
        raise UserError("The vehicle is armed. Land and disarm it first.")
    if not bench and (not now or now.armed is None):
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
) -> ServiceStatus:
    """The status of a new process that has run `model` steadily."""
    deadline, pid = time.monotonic() + seconds, None
    since: tuple[float, int] | None = None
    while True:
        now, moment = ask_status(), time.monotonic()
        if not now:
            lack, since = "it does not answer", None
        elif now.model != model or now.uptime_s > moment - restarted + 1:
            lack, since = f"another `skyspot run` (process {now.pid}) answers in its place", None
        elif (pid := pid or now.pid) != now.pid:
            raise UserError("The service started, and then crashed.")
        elif lack := _lack(now, bench):
            since = None
        elif since is None:
            since = moment, now.frames
        elif moment - since[0] >= steady_seconds:
            if now.frames > since[1] or now.state != "detecting":
                return now
            lack = "its count of frames stands still"
        if lack and moment > deadline:
            raise UserError(f"The service is not working after {seconds:g} s: {lack.rstrip('.')}.")
        pause()


def _lack(now: ServiceStatus, bench: bool) -> str:
    state, faults = now.state, now.faults
    if "detector" in faults or state == "stalled":
        return faults.get("detector", "inference has stalled")
    if bench:
        return "it is still starting" if state == "starting" and "camera" not in faults else ""
    if state != "detecting":
        return f"{faults.get('camera', f'its state is: {state}')} (--bench waives the camera)"
    # The version before heard it, or the flash would not have come this far.
    return "" if now.autopilot else f"it does not hear the autopilot on {now.link}"
