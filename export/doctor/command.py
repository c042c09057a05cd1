"""`skyspot doctor`."""

import json
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from typer import Argument, Exit, Option

from edge.commands.options import AsJson
from edge.errors import UserError, suggest

COLOURS = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}

Check = dict[str, Any]


def doctor(
    profile: Annotated[
        str | None, Argument(help="A flight profile. Default on a flashed drone: its own.")
    ] = None,
    on: Annotated[str | None, Option(help="Check the drone at user@host, over SSH.")] = None,
    source: Annotated[str | None, Option(help="The camera, as for `run`.")] = None,
    mavlink: Annotated[str | None, Option(help="The link, as for `run`.")] = None,
    only: Annotated[str | None, Option(help="Only these checks, with commas.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check before flight, and give the remedy for each failure. Exits with 1 if one fails."""
    if on:
        flags = {"--source": source, "--mavlink": mavlink, "--only": only}
        given = [f"{flag}={value}" for flag, value in flags.items() if value]
        examined = _on_drone(on, [*given, *(["--", profile] if profile else [])])
    else:
        examined = _here(profile, source, mavlink, only)
    checks = []
    for check in examined:
        checks.append(check)
        if not as_json:
            _show(check)
    is_sound = all(each["result"] != "failed" for each in checks)
    if as_json:
        print(json.dumps({"ok": is_sound, "checks": checks}))
    if not is_sound:
        raise Exit(1)


def _here(
    profile: str | None, source: str | None, mavlink: str | None, only: str | None
) -> Iterator[Check]:
    from dataclasses import asdict

    from edge.profile import load_profile
    from edge.ssh import flashed_profile
    from export.doctor.examination import Examination

    flags = {("camera", "source"): ("--source", source), ("mavlink", "url"): ("--mavlink", mavlink)}
    examination = Examination(load_profile(profile or flashed_profile(), flags))
    wanted = (only or "").lower().replace(",", " ").split() or list(examination.checks)
    for name in wanted:
        if name not in examination.checks:
            raise UserError(f"Unknown check '{name}'. {suggest(name, examination.checks)}")
    for name in examination.checks:
        if name in wanted:
            yield {"name": name, **asdict(examination.run(name))}


def _on_drone(target: str, arguments: list[str]) -> Iterable[Check]:
    from edge.ssh import Target, run_skyspot

    status, output = run_skyspot(Target.parse(target), ["doctor", "--json", *arguments])
    if status not in (0, 1) or not output:
        raise Exit(status or 1)  # the drone has said why
    return list(json.loads(output)["checks"])


def _show(check: Check) -> None:
    from rich.text import Text

    from edge.console import results

    verdict = (f"{check['result']:8}", COLOURS[check["result"]])
    results.print(Text.assemble(verdict, f"{check['name']:10}", check["found"]), soft_wrap=True)
    if check["remedy"]:
        results.print(f"{'':18}{check['remedy']}", style="bold", soft_wrap=True)
