"""The Python environment of the exporters and the peers, kept apart from Foldry's own."""

import subprocess
import sys
import venv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.peers import PEERS
from benchmarks.processes import Command, tell

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Environment:
    given_python: Path | None

    @cached_property
    def python(self) -> Path:
        return self.given_python or _install(HERE / ".venv", HERE / "requirements.txt")

    @cached_property
    def tensorflow_python(self) -> Path:
        return _install(HERE / ".venv-tensorflow", HERE / "requirements-tensorflow.txt")

    @cached_property
    def versions(self) -> dict[str, str]:
        """Each peer's installed version."""
        script = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
        distributions = [peer.distribution for peer in PEERS.values()]
        found = subprocess.check_output([self.python, "-c", script, *distributions], text=True)
        return dict(zip(PEERS, found.split(), strict=True))

    def export_command(self, name: str) -> Command:
        if name.startswith("tf_"):
            return [self.tensorflow_python, "-m", "benchmarks.exporting.from_tensorflow", name]
        return [self.python, "-m", "benchmarks.exporting", name]

    def peer_command(self, peer: str, model: Path, result: Path) -> Command:
        return [self.python, "-m", "benchmarks.peers", peer, model, result]


def _install(folder: Path, requirements: Path) -> Path:
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    wanted = requirements.read_text()
    if not installed.exists() or installed.read_text() != wanted:
        tell(f"Installing {requirements.name} into {folder}")
        venv.create(folder, with_pip=True, symlinks=True)
        pip: Command = [python, "-m", "pip", "install", "--quiet", "-r", requirements]
        subprocess.run(pip, check=True, stdout=sys.stderr)
        installed.write_text(wanted)
    return python
