"""Which checks there are, and where each gets its facts: the service, or the hardware itself."""

import os
import re
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from edge.profile import Profile
from edge.service.status import ServiceStatus, ask_status
from edge.tensorrt.libraries import is_jetson
from export.doctor import board, camera, link, software
from export.doctor.findings import Finding, failed, ok, skipped

JOURNAL = "See `journalctl -u skyspot`."
STARTING = "The service holds it, and does not answer yet."


class Examination:
    def __init__(self, profile: Profile, root: Path = Path("/")) -> None:
        self._profile, self._root, self._status = profile, root, ask_status()
        self._size: tuple[int, int] | None = None
        self._heard: ServiceStatus | None = None
        backend = profile.detector.backend
        needs_gpu = backend == "tensorrt" or (backend == "auto" and is_jetson())
        self.checks: dict[str, Callable[[], Finding]] = {
            "jetpack": lambda: software.jetpack(root),
            "tensorrt": lambda: software.tensorrt(needs_gpu),
            "pycuda": lambda: software.pycuda(needs_gpu),
            "opencv": lambda: software.opencv(profile.camera.source),
            "service": self._service,
            "camera": self._camera,
            "serial": self._serial,
            "link-in": lambda: self._on_link(link.link_in),
            "link-out": lambda: self._on_link(link.link_out),
            "telemetry": lambda: self._on_link(link.telemetry),
            "ground": lambda: self._on_link(link.ground),
            "power": lambda: board.power(root),
            "disk": lambda: board.disk(profile.record),
            "engine": self._engine,
        }

    def run(self, name: str) -> Finding:
        try:
            return self.checks[name]()
        except ImportError as error:
            return failed(f"It cannot be checked ({error}).", "Mend the libraries above first.")

    @cached_property
    def _unit_state(self) -> str:
        """Empty unless systemd has the service."""
        if not (self._root / "run/systemd/system").is_dir():
            return ""
        from export.flash.agent.service import unit_property

        return unit_property("ActiveState") if unit_property("FragmentPath") else ""

    @property
    def _is_starting(self) -> bool:
        return not self._status and self._unit_state in ("active", "activating")

    def _service(self) -> Finding:
        if self._is_starting:
            return failed("The service is starting, or keeps failing to.", JOURNAL)
        if not (status := self._status):
            if self._unit_state:
                return failed("The service is stopped.", "Run `sudo systemctl restart skyspot`.")
            return skipped("No service is running.")
        if status.state != "detecting":
            faults = " ".join(f"{part}: {text}" for part, text in status.faults.items())
            return failed(f"The service reports: {status.state}.", faults or JOURNAL)
        lack = f" Objects have no position: {status.no_positions}." * bool(status.no_positions)
        return ok(f"Detecting at {status.fps:g} frames a second.{lack}", fps=status.fps)

    def _camera(self) -> Finding:
        from edge.camera.devices import without_password

        settings, status = self._profile.camera, self._status
        if status and _is_same(without_password(settings.source), status.camera):
            feed = camera.feed_of_service(status)
        elif not settings.source:
            return skipped("No camera is named. Give a profile or --source.")
        elif self._is_starting:
            return skipped(STARTING)
        else:
            feed = camera.watch(settings)
        self._size = feed.size
        return camera.camera(settings, feed)

    @property
    def _holder_of_link(self) -> ServiceStatus | None:
        ours, status = link.port_of(self._profile.mavlink.url), self._status
        return status if status and _is_same(ours, link.port_of(status.link)) else None

    def _serial(self) -> Finding:
        if holder := self._holder_of_link:
            return link.serial(holder.link, "link" not in holder.faults)
        return link.serial(self._profile.mavlink.url, False)

    def _listen(self) -> ServiceStatus:
        if not (holder := self._holder_of_link):
            return link.listen(self._profile)

        def look() -> ServiceStatus:
            time.sleep(0.1)
            return ask_status() or holder

        return link.settle(look, holder.uptime_s)

    def _on_link(self, check: Callable[[ServiceStatus], Finding]) -> Finding:
        if not (self._holder_of_link or self._profile.mavlink.url):
            return skipped("No link is named. Give a profile or --mavlink.")
        if self._is_starting:
            return skipped(STARTING)
        self._heard = self._heard or self._listen()
        return check(self._heard)

    def _engine(self) -> Finding:
        if self._status and self._status.armed:
            return skipped("The vehicle is armed, and a test would slow its detector.")
        from export.doctor.engine import engine

        return engine(self._profile, self._size, bool(self._status))


def _is_same(ours: str, theirs: str) -> bool:
    """Where either is not named, the service's is meant. A device may go by several names."""
    one, other = (_device(each) for each in (ours, theirs))
    return not (ours and theirs) or one == other


def _device(name: str) -> str:
    name = re.sub(r"^(?:usb:)?(\d+)$", r"/dev/video\1", name, flags=re.IGNORECASE)
    return os.path.realpath(name) if os.path.exists(name) else name.lower().removesuffix(":0")
