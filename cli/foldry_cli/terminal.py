"""Text and progress on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def printable(text: str) -> str:
    """Spell out control characters, so that a name in a model cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def complain(message: str) -> None:
    print("foldry: error:", *map(printable, message.split("\n")), file=sys.stderr)


def print_document(text: str) -> None:
    """JSON and CSV are UTF-8, whatever the locale."""
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows what is going on, if there is a terminal to show it on."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return

    from rich.console import Console
    from rich.text import Text

    # Redrawn seldom, so that it does not disturb the timings.
    with Console(stderr=True).status("Starting", refresh_per_second=4) as status:
        yield lambda text: status.update(Text(printable(text)))


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int, str], None]]:
    """Yield a function that shows how many are done and what is going on, as `status_line`."""
    if not sys.stderr.isatty():
        yield lambda _done, _text: None
        return

    from rich import progress
    from rich.console import Console
    from rich.table import Column

    with progress.Progress(
        progress.BarColumn(bar_width=24),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn(
            "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
        ),
        console=Console(stderr=True),
        refresh_per_second=4,
        transient=True,
        expand=True,
    ) as bar:
        task = bar.add_task("Starting", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=printable(text))
