"""Messages and progress go to stderr, so that stdout holds only results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

Item = TypeVar("Item")

# Markup is off because labels and paths are the user's own text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
results = Console(markup=False, highlight=False, emoji=False)
if not results.is_terminal:
    results.width = 400  # a file has no edge to fold tables at


def progress_bar() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    return Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


def with_progress(
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    with progress_bar() as bar:
        yield from bar.track(items, total, description=description)


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    """Print a result whose first row holds the headings."""
    table = Table(box=None, pad_edge=False)
    for place, heading in enumerate(rows[0]):
        table.add_column(heading, justify="right" if place else "left", overflow="fold")
    for row in rows[1:]:
        table.add_row(*row)
    results.print(title, style="bold cyan")
    results.print(table, "")


@contextmanager
def live_view(render: Callable[[], RenderableType]) -> Iterator[None]:
    """Keep `render()` on a terminal up to date. Anywhere else, it is printed once, at the end."""
    if console.is_terminal:
        with Live(
            get_renderable=render, console=console, refresh_per_second=4, redirect_stdout=False
        ):
            yield
    else:
        yield
        console.print(render())
