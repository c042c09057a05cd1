"""Installing the service, and the one privilege that flashing needs: to restart it."""

import re
import shlex
import subprocess
import sys

from edge.console import console
from edge.errors import UserError
from edge.profile import SHIPPED_PROFILES
from edge.ssh import Target

UNIT = "skyspot.service"
# A faulty sudoers file would lock the user out of sudo, so visudo reads it first.
INSTALL = f"""set -e
rule=$(mktemp); unit=$(mktemp); trap 'rm -f "$rule" "$unit"' EXIT
printf %s "$1" > "$unit"; printf %s "$2" > "$rule"
visudo -cqf "$rule"
put() {{ install -m "$1" "$2" "$3.new"; sync "$3.new"; mv "$3.new" "$3"; sync "${{3%/*}}"; }}
put 440 "$rule" "$DESTDIR/etc/sudoers.d/skyspot"
put 644 "$unit" "$DESTDIR/etc/systemd/system/{UNIT}"
systemctl daemon-reload
systemctl --quiet enable {UNIT}
sync -f "$DESTDIR/etc/systemd/system"
"""


def unit_for(user: str, folder: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w.-]*", user, re.ASCII):
        raise UserError(f"systemd cannot run a service as '{user}'. Log in as another user.")
    if not folder.isprintable() or "\\" in folder or folder != folder.strip():
        raise UserError(f"systemd cannot use the folder {folder!r}. Name a plainer one.")
    place = folder.replace("%", "%%")
    values = {
        "User": user,
        "WorkingDirectory": place,
        "ConditionPathExists": f"{place}/current/skyspot",
    }
    template = (SHIPPED_PROFILES / UNIT).read_text(encoding="utf-8")
    return re.sub(
        f"^({'|'.join(values)})=.*",
        lambda m: f"{m[1]}={values[m[1]]}",
        template,
        flags=re.MULTILINE,
    )


def privilege_for(user: str) -> str:
    return f'"{user}" ALL=(root) NOPASSWD: /usr/bin/systemctl restart {UNIT}\n'


def install_service(target: Target, user: str, unit: str) -> None:
    console.print(f"Installing {UNIT}. This once, sudo may ask for {user}'s password.")
    script = shlex.join(["sudo", "sh", "-c", INSTALL, "sh", unit, privilege_for(user)])
    has_terminal = sys.stdin.isatty()
    done = subprocess.run(
        target.command(script, terminal=has_terminal),
        stdin=None if has_terminal else subprocess.DEVNULL,
        stdout=2,  # stdout is for results
    )
    if done.returncode:
        raise UserError(
            f"The service was not installed. Run this from a terminal, as a user who may use sudo "
            f"on {target.name}."
        )
