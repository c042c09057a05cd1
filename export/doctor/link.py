"""The serial port, the link each way, telemetry and the ground station."""

import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from edge.errors import UserError
from edge.profile import GeoSettings, Profile
from edge.service.status import ServiceStatus
from export.doctor.findings import Finding, failed, ok, skipped

SILENT_SECONDS = 4.0  # heartbeats come once a second
LISTEN_SECONDS = 12.0  # rates are first measured after five
NO_AUTOPILOT = "No autopilot is heard."
FORWARDING = {
    "px4": "set MAV_0_FORWARD and MAV_1_FORWARD to 1",
    "ardupilot": "clear the option that stops forwarding in SERIALn_OPTIONS or MAVn_OPTIONS",
}


def settle(look: Callable[[], ServiceStatus], waited: float = 0) -> ServiceStatus:
    """Look until there is no more to learn. The link has been open for `waited` seconds."""
    began = time.monotonic() - waited
    while True:
        now = look()
        if now.autopilot_answers and now.telemetry_hz and now.ground_heard:
            return now
        if time.monotonic() - began > (LISTEN_SECONDS if now.autopilot else SILENT_SECONDS):
            return now


def listen(profile: Profile) -> ServiceStatus:
    """Join the link just as a flight would, and say what its service would."""
    from edge.mavlink.onboard import Onboard
    from edge.mavlink.telemetry import Telemetry
    from edge.mavlink.transport import open_transport
    from edge.tracking.atlas import Atlas
    from edge.tracking.kinds import Kinds

    profile = profile.model_copy(update={"geo": GeoSettings()})
    telemetry = Telemetry(profile.camera, profile.mavlink.system_id)
    blank = ServiceStatus(pid=os.getpid(), link=profile.mavlink.url)

    def look() -> ServiceStatus:
        onboard.tick(0.01)
        contact, now = onboard.contact, time.monotonic()
        return replace(
            blank,
            autopilot=contact.autopilot(now),
            autopilot_answers=contact.answers(now),
            ground_heard=contact.hears_ground(now),
            telemetry_hz=onboard.requests.measured,
            slow_telemetry=onboard.requests.slow,
        )

    try:
        with closing(open_transport(profile.mavlink.url)) as transport:
            atlas = Atlas(Kinds(["person"]), profile.tracking.revisit_m)
            onboard = Onboard(profile, transport, atlas, telemetry, time.monotonic)
            status = settle(look)
            for message in onboard.last_words():
                onboard.link.send(message)
            return status
    except UserError as error:
        return replace(blank, faults={"link": str(error)})


def port_of(url: str) -> str:
    return url.partition(",")[0].strip()


def serial(url: str, is_held: bool) -> Finding:
    if not (port := port_of(url)).startswith("/"):
        return skipped("The link is not a serial port.")
    if not os.path.exists(port):
        present = sorted(each for kind in ("THS", "ACM", "USB") for each in _ports(kind))
        choice = f"Choose from: {', '.join(present)}." if present else "Check the cable."
        return failed(f"There is no {port}.", f"Correct mavlink.url. {choice}")
    if is_held:
        return ok(f"The service has {port} open.")
    if os.access(port, os.R_OK | os.W_OK):
        return ok(f"This user may read and write {port}.")
    group = "dialout"
    with suppress(KeyError):
        group = Path(port).group()
    remedy = f"Run `sudo usermod -aG {group} $USER`, and log in again."
    if group in ("root", "tty"):
        remedy = "A console may hold it: run `sudo systemctl disable --now nvgetty`, and reboot."
    return failed(f"This user may not open {port}.", remedy)


def _ports(kind: str) -> list[str]:
    return [str(each) for each in Path("/dev").glob(f"tty{kind}*")]


def link_in(status: ServiceStatus) -> Finding:
    if status.autopilot:
        return ok(f"The autopilot ({status.autopilot}) is heard on {status.link}.")
    if fault := status.faults.get("link"):
        return failed("The link is not open.", fault)
    return failed(
        f"No autopilot is heard on {status.link}.",
        "Power it. Wire its TX to this board's RX and join the grounds. Set that port to MAVLink 2 "
        "at this baud rate (SERIALn_PROTOCOL 2, or MAV_1_CONFIG), and match any signing key.",
    )


def link_out(status: ServiceStatus) -> Finding:
    if not status.autopilot:
        return skipped(NO_AUTOPILOT)
    if status.autopilot_answers:
        return ok("The autopilot answers.")
    return failed(
        "The autopilot is heard, but does not answer.",
        "Wire this board's TX to its RX, turn that port's flow control off, and try a lower baud "
        "rate. If it signs its messages, set mavlink.signing_key.",
    )


def telemetry(status: ServiceStatus) -> Finding:
    from edge.mavlink.requests import ESSENTIAL, GIMBAL

    if not status.autopilot:
        return skipped(NO_AUTOPILOT)
    wanted, rates = ESSENTIAL | GIMBAL, status.telemetry_hz
    if slow := status.slow_telemetry:
        found = (f"{name} at {rate:.1f} Hz of {wanted[name]:g}" for name, rate in slow.items())
        return failed(
            f"Too slow: {', '.join(found)}.",
            "Raise the port's baud rate, and stop other stations on this link from setting rates. "
            "Positions need a GPS fix.",
            **rates,
        )
    if not rates:
        return failed("No rates have been measured yet.", "Wait ten seconds, and check again.")
    return ok(f"{', '.join(f'{name} at {rates[name]:.1f} Hz' for name in ESSENTIAL)}.", **rates)


def ground(status: ServiceStatus) -> Finding:
    if not status.autopilot:
        return skipped(NO_AUTOPILOT)
    if status.ground_heard:
        return ok("A ground station is heard.")
    forwarding = FORWARDING.get(status.autopilot, "let the autopilot forward between its ports")
    return failed(
        "No ground station is heard through the autopilot, so it may not hear Skyspot either.",
        f"Connect one over the radio, with MAVLink 2 on that port, and {forwarding}.",
    )
