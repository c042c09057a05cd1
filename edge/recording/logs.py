"""From the LOG that a user gives to its flights."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from edge.console import console
from edge.errors import UserError
from edge.images import natural_order

Result = TypeVar("Result")


def find_logs(path: Path) -> list[Path]:
    """The log at `path`, or all those in that folder, oldest first."""
    path = path.expanduser()
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(f"There is no flight log at {path}. Give what `--record` wrote.")
    logs = [each for each in path.iterdir() if each.suffix.lower() == ".mcap" and each.is_file()]
    if not (logs := [each for each in logs if not each.name.startswith(".")]):
        raise UserError(
            f"{path} holds no flight logs (.mcap). Give the folder that `--record` had."
        )
    return sorted(logs, key=natural_order)


def for_each_log(logs: Iterable[Path], work: Callable[[Path], Result]) -> list[Result]:
    """One flight that cannot be used is skipped, with the reason. It is an error if none can."""
    results, errors = [], []
    for path in logs:
        try:
            results.append(work(path))
        except UserError as error:
            errors.append(error)
    if not results:
        raise errors[-1]
    for skipped in errors:
        console.print(f"Skipped: {skipped}", style="yellow")
    return results
