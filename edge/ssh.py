"""Reaching a drone with OpenSSH's own client, so that the user's keys, aliases and jumps apply."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from edge.errors import UserError

DEFAULT_FOLDER = ".skyspot"  # in the home of the drone's user
FLASHED_PROFILE = "profile.yaml"  # in the folder where `run_skyspot` runs
FORMS = "user@host, user@host:FOLDER, ssh://user@host:PORT or a local ./folder"
SSH_FAILED, NOT_FOUND = 255, 127
# A dead radio link sends no reset, so silence must end the session.
PATIENCE = ("ConnectTimeout=15", "ServerAliveInterval=5", "ServerAliveCountMax=6")
HOST = r"(?:\w[\w.@-]*@)?(?:\w[\w.-]*|\[[\w:.%]+\])"


@dataclass(frozen=True)
class Target:
    """A folder that holds flashed versions, on `host` or on this machine."""

    name: str
    host: str | None
    folder: str

    @classmethod
    def parse(cls, text: str) -> "Target":
        text = text.strip()
        if found := re.fullmatch(rf"(ssh://{HOST}(?::\d+)?)(/.*)?", text):
            folder = (found[2] or "").rstrip("/").removeprefix("/~/")
            return cls(text, found[1], folder or DEFAULT_FOLDER)
        if os.path.isdir(text) or re.match(r"[.~]|[^:]*/", text):
            return cls(text, None, os.path.abspath(os.path.expanduser(text)))
        if not (found := re.fullmatch(rf"({HOST})(?::(?!//)(.*))?", text)):
            raise UserError(f"'{text}' is not a target. Give {FORMS}.")
        if (found[2] or "").isdigit():
            raise UserError(f"To name a port, write ssh://{text}")
        folder = (found[2] or "").removeprefix("~/")
        return cls(text, re.sub(r"[\[\]]", "", found[1]), folder or DEFAULT_FOLDER)

    def command(self, script: str, terminal: bool = False) -> list[str]:
        """The arguments that run a POSIX shell's `script` there."""
        if self.host is None:
            return ["sh", "-c", script]
        ssh = shlex.split(os.environ.get("SKYSPOT_SSH") or "ssh")
        if not shutil.which(ssh[0]):
            raise UserError(f"Cannot find {ssh[0]}. Install OpenSSH's client.")
        options = [*PATIENCE, "RemoteCommand=none"]
        settings = subprocess.run([*ssh, "-G", "--", self.host], capture_output=True, text=True)
        if re.search(r"^stricthostkeychecking (false|no|off)$", settings.stdout, re.MULTILINE):
            options.append("StrictHostKeyChecking=ask")  # a signing key must reach no impostor
        flags = ["-t" if terminal else "-T", *(f"-o{each}" for each in options)]
        # The login shell may not be a POSIX one.
        return [*ssh, *flags, "--", self.host, f"sh -c {shlex.quote(script)}"]

    def unreachable(self) -> UserError:
        return UserError(
            f"The SSH connection to {self.host} failed. Check that `ssh {self.host}` logs in, "
            "and that its host key is the one you know."
        )


def flashed_profile() -> str | None:
    """The drone's own, if this is a flashed version's `skyspot`."""
    folder = os.environ.get("SKYSPOT_FLASHED")
    return os.path.join(folder, FLASHED_PROFILE) if folder else None


def run_skyspot(target: Target, arguments: Sequence[str]) -> tuple[int, str]:
    """Run the flashed `skyspot` in its version's folder, or else the one on the PATH there.

    Returns the exit status and stdout. Its messages go to our stderr as they come.
    """
    current, words = shlex.quote(f"{target.folder}/current"), shlex.join(arguments)
    start = "Skyspot's output follows"  # a login script may print first
    script = (
        f'echo "{start}"; if [ -x {current}/skyspot ]; then cd -- {current} && '
        f"exec ./skyspot {words}; else exec skyspot {words}; fi"
    )
    done = subprocess.run(
        target.command(script), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, encoding="utf-8"
    )
    if done.returncode == SSH_FAILED:
        raise target.unreachable()
    if done.returncode == NOT_FOUND:
        raise UserError(
            f"Skyspot is not installed on {target.name}. "
            f"Run: skyspot flash {target.name} --install --bench"
        )
    return done.returncode, done.stdout.partition(f"{start}\n")[2]
