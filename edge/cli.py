"""The `skyspot` command. Each package registers its subcommands as entry points."""

import os
import sys
from collections.abc import Sequence
from importlib.metadata import entry_points, version

import typer

from edge.errors import UserError

EXTRAS = {
    "train": ("torch", "torchvision", "timm", "safetensors", "tensorboard"),
    "import": ("transformers",),
}
# How --help lists the commands. Those of other packages follow.
GROUPS = {
    "Detect": ("demo", "detect", "run", "ground", "bench"),
    "On the drone": ("flash", "rollback", "installed", "doctor", "build", "logs"),
    "After a flight": ("report", "replay"),
    "Models": (
        "train",
        "export",
        "calibrate",
        "eval",
        "import",
        "average",
        "sweep",
        "ablate",
        "data",
    ),
}


def build_app(wanted: str | None = None) -> typer.Typer:
    """The root command, with only `wanted` loaded if that names a subcommand."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

    @app.callback(invoke_without_command=True)
    def root(
        show_version: bool = typer.Option(False, "--version", help="Print the version."),
    ) -> None:
        """Find people and vehicles from a drone, and tell the ground over MAVLink."""
        if show_version:
            print(version("skyspot"))
            raise typer.Exit

    registered = entry_points(group="skyspot.commands")
    group_of = {name: group for group, names in GROUPS.items() for name in names}
    places = {name: place for place, name in enumerate(group_of)}
    entries = registered.select(name=wanted or "") or registered
    for entry in sorted(entries, key=lambda each: places.get(each.name, len(places))):
        command, group = entry.load(), group_of.get(entry.name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=entry.name, rich_help_panel=group)
        else:
            app.command(entry.name, rich_help_panel=group)(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        build_app(arguments[0] if arguments else None)(arguments, prog_name="skyspot")
        return
    except UserError as error:
        message = str(error)
    except ModuleNotFoundError as error:
        extra = next((name for name, modules in EXTRAS.items() if error.name in modules), None)
        if extra is None:
            raise
        message = f"This needs {error.name}. In Skyspot's folder, run: pip install '.[{extra}]'"
    except OSError as error:
        if error.errno is None:
            raise
        place = f"{error.filename}: " if error.filename else ""
        message = (
            f"{place}{os.strerror(error.errno)}. Check the path, "
            "its permissions and the free space."
        )
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
