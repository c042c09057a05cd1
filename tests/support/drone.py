"""A drone to flash: a real sshd, a stand-in for systemd, and a home, all in a scratch folder."""

import fcntl
import json
import os
import sys
import sysconfig
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement

from edge.files import write_atomically
from edge.service.status import ask_status
from export.flash import session
from export.flash.agent.runtime import describe_machine
from export.flash.agent.wire import hash_file
from export.flash.packages import runtime_requirements
from tests.support.parts import debian_program, wait_until
from tests.support.sshd import Sshd
from tests.support.supervisor import Supervisor
from tests.support.wheels import add_real_pip, make_wheel

STAND_IN = Path(__file__).with_name("stand_in")


class Drone:
    """The tests' own packages play the part of those that come with JetPack."""

    def __init__(self, root, monkeypatch, real_runtime=False):
        self.root, self.home, self.index = root, root / "home 100%", root / "index"
        self.folder, self.socket = self.home / ".skyspot", root / "status.sock"
        self.home.mkdir(parents=True)
        self.index.mkdir()
        self._control = {"armed": False, "faults": {}}
        self.arm(False)
        self.environment = {
            "PATH": f"{root}/bin:{debian_program('visudo')[0].parent}:/usr/bin:/bin",
            "HOME": str(self.home),
            "PYTHONPATH": f"{STAND_IN}:" * (not real_runtime) + sysconfig.get_path("purelib"),
            "SKYSPOT_PYTHON": sys.executable,
            "SKYSPOT_SOCKET": str(self.socket),
            "DRONE_ROOT": str(root),
            "DRONE_CONTROL": str(root / "control.json"),
            **only_packages_in(self.index),
        }
        self.systemd = Supervisor(root, self.environment)
        self.sshd = Sshd(root, self.home, self.environment)
        monkeypatch.setenv("SKYSPOT_SSH", f"ssh -F {self.sshd.config}")

    def _set(self, **values):
        self._control |= values
        write_atomically(self.root / "control.json", json.dumps(self._control).encode())

    def arm(self, armed=True):
        self._set(armed=armed)

    def give_fault(self, model, fault):
        self._set(faults={hash_file(model): fault})

    def status(self):
        return ask_status(self.socket)

    def is_locked(self):
        with (self.folder / "lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def settles_on(self, model):
        """Once nothing is under way, `model` must be both what runs and what would boot."""
        wait_until(lambda: not self.is_locked())
        status = wait_until(self.status)
        assert (status.model, status.state) == (hash_file(model), "detecting")
        assert hash_file(self.folder / "current/model.skyspot") == status.model
        assert not (self.folder / "fallback").is_symlink()
        return status

    def close(self):
        self.sshd.close()
        self.systemd.close()


def only_packages_in(folder):
    return {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": folder.as_uri(),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }


def use_index(monkeypatch, folder):
    folder.mkdir(exist_ok=True)
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
    for name, value in only_packages_in(folder).items():
        monkeypatch.setenv(name, value)
    return folder


def offer_what_is_installed(monkeypatch, folder):
    """Empty wheels of the runtime's needs, since the drone has the real ones on its path."""
    add_real_pip(use_index(monkeypatch, folder))
    for each in map(Requirement, runtime_requirements(describe_machine())):
        make_wheel(folder, each.name, version(each.name))


@contextmanager
def at_step(wanted, action):
    """Call `action` when the desktop hears of a step, before it tells the drone to go on."""

    class Steps(dict):
        def __getitem__(self, step):
            if step == wanted:
                action()
            return super().__getitem__(step)

    before, session.STEPS = session.STEPS, Steps(session.STEPS)
    try:
        yield
    finally:
        session.STEPS = before
