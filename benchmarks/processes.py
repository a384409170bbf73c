"""Running other programs, and what they cost."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | Path]
REWRITE_ONLY = ("--no-verify", "--no-benchmark")


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_bytes / 1e6:,.0f} MB"


def tell(progress: str) -> None:
    """Standard output holds only the tables."""
    print(progress, file=sys.stderr, flush=True)


def foldry_command(model: Path, result: Path, *options: str | Path) -> Command:
    return [Path(sys.executable).with_name("foldry"), "optimize", model, "-o", result, *options]


def metered(label: str, command: Command) -> Cost | None:
    """What the command cost as a whole process, or None if it failed."""
    tell(label)
    meter: Command = [sys.executable, "-m", "benchmarks.meter", *command]
    done = subprocess.run(meter, capture_output=True, text=True, errors="replace")
    if done.returncode:
        last_lines = "\n".join(done.stderr.splitlines()[-3:])
        tell(f"{label} failed:\n{last_lines}")
        return None
    seconds, peak_bytes = done.stdout.split()
    return Cost(float(seconds), int(peak_bytes))
