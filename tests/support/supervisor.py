"""As much of systemd and sudo as a flash meets, under a scratch root. It runs the real unit."""

import os
import secrets
import shlex
import signal
import socket
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import suppress

SYSTEMCTL = """#!/bin/sh
unit="$DRONE_ROOT/etc/systemd/system/skyspot.service"
case "$*" in
  "show --property=FragmentPath --value skyspot.service") [ ! -f "$unit" ] || echo "$unit" ;;
  "show --property=WorkingDirectory --value skyspot.service")
    [ ! -f "$unit" ] || sed -n 's/%%/%/g; s/^WorkingDirectory=//p' "$unit" ;;
  daemon-reload | "--quiet enable skyspot.service") [ "$SUDO_USER" ] && [ -f "$unit" ] ;;
  "restart skyspot.service")
    [ "$SUDO_USER" ] || { echo "Interactive authentication required."; exit 1; }
    answer=$(mktemp -u "$DRONE_ROOT/job.XXXXXX"); echo "$answer" > "$DRONE_ROOT/jobs"
    until [ -s "$answer" ]; do [ -p "$DRONE_ROOT/jobs" ] || exit 1; sleep 0.05; done
    grep -q done "$answer" || { echo "Job for skyspot.service failed."; exit 1; } ;;
  *) echo "The stand-in does not know: systemctl $*" >&2; exit 1 ;;
esac
"""
# Without -n it is as if the password had been typed. With it, only the installed rule counts.
SUDO = """#!/bin/sh
export SUDO_USER=pilot DESTDIR="$DRONE_ROOT"
if [ "$1" != -n ]; then echo "$1" >> "$DRONE_ROOT/passwords-asked"; exec "$@"; fi
shift; [ "$1" != -l ] || { listing=1; shift; }
grep -qxF "\\"pilot\\" ALL=(root) NOPASSWD: /usr/bin/$*" "$DRONE_ROOT/etc/sudoers.d/skyspot" ||
  { echo "sudo: a password is required"; exit 1; }
[ "$listing" ] || exec "$@"
"""
JOURNALCTL = '#!/bin/sh\ntail -n 12 "$DRONE_ROOT/journal"\n'


def read_unit(path):
    settings = defaultdict(list)
    for line in path.read_text().splitlines():
        if "=" in line and not line.startswith("#"):
            key, _, value = line.partition("=")
            settings[key].append(value.replace("%%", "%"))
    return settings


class Supervisor:
    def __init__(self, root, environment):
        self._root, self._environment = root, environment
        self.unit = root / "etc/systemd/system/skyspot.service"
        for folder in self.unit.parent, root / "etc/sudoers.d", root / "bin":
            folder.mkdir(parents=True, exist_ok=True)
        for name, text in {"systemctl": SYSTEMCTL, "sudo": SUDO, "journalctl": JOURNALCTL}.items():
            (root / "bin" / name).write_text(text)
            (root / "bin" / name).chmod(0o755)
        os.mkfifo(root / "jobs")
        self._jobs = os.fdopen(os.open(root / "jobs", os.O_RDWR))
        self._thread, self._stopping, self.restarts = None, threading.Event(), 0
        self._signal = signal.SIGTERM
        self._listener = threading.Thread(target=self._take_jobs, daemon=True)
        self._listener.start()

    def _take_jobs(self):
        while answer := self._jobs.readline().strip():
            self.restarts += 1
            self.start(self._root / answer)

    def start(self, answer=None):
        self.stop()
        self._stopping.clear()
        self._thread = threading.Thread(target=self._keep_running, args=[answer], daemon=True)
        self._thread.start()

    def stop(self, how=signal.SIGTERM):
        self._signal = how
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def _keep_running(self, answer):
        def finish_job(result):
            if answer and not answer.exists():
                answer.write_text(result)

        unit = read_unit(self.unit)
        assert (unit["Type"], unit["Restart"]) == (["notify"], ["always"])
        while os.path.exists(unit["ConditionPathExists"][0]):
            if all(self._run(unit, each) == 0 or each[0] == "-" for each in unit["ExecStartPre"]):
                self._run(unit, unit["ExecStart"][0], lambda: finish_job("done"))
            finish_job("failed")
            if self._stopping.wait(float(unit["RestartSec"][0])):
                return
        finish_job("done")

    def _run(self, unit, line, on_ready=None):
        name = f"skyspot-test-{secrets.token_hex(8)}"
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify,
            (self._root / "journal").open("a") as journal,
        ):
            notify.bind(f"\0{name}")
            notify.settimeout(0.03)
            child = subprocess.Popen(
                shlex.split(line.removeprefix("-")),
                cwd=unit["WorkingDirectory"][0],
                env=self._environment | ({"NOTIFY_SOCKET": f"@{name}"} if on_ready else {}),
                stdin=subprocess.DEVNULL,
                stdout=journal,
                stderr=journal,
                start_new_session=True,
            )
            while child.poll() is None and not self._stopping.is_set():
                with suppress(TimeoutError):
                    if b"READY=1" in notify.recv(4096):
                        on_ready()
            child.send_signal(self._signal)
            deadline = time.monotonic() + float(unit["TimeoutStopSec"][0])
            while child.poll() is None and time.monotonic() < deadline:
                time.sleep(0.01)
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            return child.wait()

    def close(self):
        (self._root / "jobs").write_text("\n")
        self._listener.join()
        self.stop(signal.SIGKILL)
        (self._root / "jobs").unlink()
        self._jobs.close()
