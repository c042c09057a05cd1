"""`skyspot flash`, `rollback`, `installed` and `logs`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from edge.commands.options import AsJson
from edge.errors import UserError
from edge.ssh import FORMS, Target

TargetArgument = Annotated[str, Argument(help=f"{FORMS}.")]
Bench = Annotated[
    bool,
    Option(
        "--bench",
        help="The vehicle is safely on the ground: go on without an autopilot or a camera.",
    ),
]
Wait = Annotated[float, Option(min=1, help="Seconds that the service may take to detect.")]


def flash(
    target: TargetArgument,
    bundle: Annotated[
        Path | None, Argument(help="Default: the profile's, the drone's, or the shipped model.")
    ] = None,
    profile: Annotated[
        str | None, Option(help="A flight profile. Default: the drone's, or at first csi.")
    ] = None,
    install: Annotated[
        bool, Option("--install", help="Also install or upgrade the runtime and its service.")
    ] = False,
    offline: Annotated[
        bool, Option("--offline", help="Bring the packages even if the drone has the internet.")
    ] = False,
    bench: Bench = False,
    wait: Wait = 60,
    as_json: AsJson = False,
) -> None:
    """Put a model and profile on the drone. Any failure leaves the version that worked."""
    from export.flash.deploy import FlashOptions, deploy

    if offline and not install:
        raise UserError("--offline chooses how the runtime is installed. Add --install.")
    options = FlashOptions(bench, wait, install, offline)
    _announce(deploy(Target.parse(target), bundle, profile, options), as_json)


def rollback(
    target: TargetArgument,
    to: Annotated[
        int | None, Option(help="A version that `installed` lists. Default: the previous one.")
    ] = None,
    bench: Bench = False,
    wait: Wait = 60,
    as_json: AsJson = False,
) -> None:
    """Return the drone to its previous model, profile and runtime."""
    from export.flash.session import connect

    with connect(Target.parse(target)) as session:
        if not session.call("survey")["versions"]:
            raise UserError(f"Nothing is installed on {target}. Check the target.")
        outcome = session.call("rollback", to=to, bench=bench, wait=wait)
    _announce(outcome, as_json)


def _announce(outcome: dict[str, Any], as_json: bool) -> None:
    from edge.console import console

    version, service = outcome["version"], outcome["service"]
    console.print(f"Version {version['number']} is in place: {version['model']}.", style="green")
    if service:
        console.print(_describe_service(service))
    else:
        place = f"{outcome['folder']}/current"
        console.print(f"No service runs this folder. Run: {place}/skyspot run {place}/profile.yaml")
    if as_json:
        print(json.dumps(outcome))


def _describe_service(status: dict[str, Any] | None) -> str:
    if not status:
        return "The service does not answer."
    state = status["state"]
    doing = f"is detecting at {status['fps']:g} frames a second"
    armed = {True: "is armed", False: "is disarmed", None: "is not heard"}[status["armed"]]
    return (
        f"The service {doing if state == 'detecting' else f'runs, but reports: {state}'} "
        f"({status['engine']}, model {status['model'][:12]}). The vehicle {armed}."
    )


def installed(target: TargetArgument, as_json: AsJson = False) -> None:
    """Show the versions on the drone, and what its service is doing."""
    from edge.console import print_table, results
    from export.flash.session import connect

    with connect(Target.parse(target)) as session:
        drone = session.call("survey")
    if as_json:
        shown = "folder", "working", "on_trial", "versions", "has_service", "service"
        print(json.dumps({key: drone[key] for key in shown}))
        return
    if not drone["versions"]:
        results.print(f"Nothing is installed on {target}.")
        return
    records = {each["number"]: each for each in reversed(drone["versions"])}
    previous = records.get(drone["working"], {}).get("previous")
    roles = {drone["working"]: " (current)", previous: " (previous)"}
    rows = [
        [
            f"{number}{roles.get(number, '')}",
            *(each[key] for key in ("flashed", "model")),
            each["files"]["model.skyspot"][:12],
            *(each[key] for key in ("profile", "skyspot")),
            f"{each['milliseconds']:.1f}",
        ]
        for number, each in records.items()
    ]
    headings = ["Version", "Flashed", "Model", "SHA-256", "Profile", "Skyspot", "ms a frame"]
    print_table(drone["folder"], [headings, *rows])
    if drone["on_trial"]:
        results.print("Another version is on trial. Unless a flash confirms it, it will be undone.")
    if drone["has_service"] or drone["service"]:
        results.print(_describe_service(drone["service"]))


def logs(
    target: TargetArgument,
    flights: Annotated[list[int] | None, Argument(help="Their numbers. Default: all.")] = None,
    out: Annotated[Path, Option(help="Where they go.")] = Path("flights"),
    only_list: Annotated[bool, Option("--list", help="List them, and download nothing.")] = False,
    free: Annotated[
        bool, Option("--free", help="Then delete from the drone each whose copy here matches.")
    ] = False,
    folder: Annotated[
        str | None, Option(help="Their folder on the drone. Default: the flashed profile's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Download the flights that are not here yet. Nothing is deleted without --free."""
    from edge.console import print_table, results
    from export.flash.download import collect

    if only_list and free:
        raise UserError("--list changes nothing. Leave out either it or --free.")
    report = collect(Target.parse(target), folder, flights or [], out, not only_list, free)
    if as_json:
        print(json.dumps(report))
    elif report["flights"]:
        rows = [
            [each["name"], f"{each['bytes'] / 1e6:.1f}", each["state"]]
            for each in report["flights"]
        ]
        print_table(f"{report['folder']} → {out}", [["Flight", "MB", "State"], *rows])
        results.print(f"The drone has {report['free'] / 1e9:.1f} GB free.")
    else:
        results.print(
            f"There are no flights in {report['folder']}. "
            "Set record.folder in the profile, or give --folder."
        )
