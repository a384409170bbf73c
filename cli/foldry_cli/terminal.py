"""Text and progress on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def printable(text: str) -> str:
    """Spell out control characters, so that a name in a model cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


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
