"""The folder of models, samples and peers' results. Whatever is missing is made on first use."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.environment import Environment
from benchmarks.processes import Command, metered


@dataclass(frozen=True)
class Corpus:
    folder: Path
    environment: Environment

    def model(self, name: str) -> Path:
        return self.folder / f"{name}.onnx"

    def sample(self, name: str) -> Path:
        return self.folder / f"{name}.npz"

    def holds(self, name: str) -> bool:
        return self.model(name).exists() and self.sample(name).exists()

    def scratch(self) -> TemporaryDirectory[str]:
        """A folder on the corpus's disk: the system's temporary folder may be in memory."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return TemporaryDirectory(prefix=".scratch-", dir=self.folder)

    def export(self, name: str) -> None:
        if self.holds(name):
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        exporter = self.environment.export_command(name)
        if not metered(f"{name}: export", [*exporter, self.model(name), self.sample(name)]):
            raise SystemExit(f"Could not export {name}.")

    def natural(self, name: str, count: int) -> list[Path]:
        """Samples like real inputs."""
        folder = self.folder / "natural" / name
        writer: Command = [self.environment.python, "-m", "benchmarks.exporting.natural", name]
        if not (folder.exists() or metered(f"{name}: samples", [*writer, folder, str(count)])):
            raise SystemExit(f"Could not make samples for {name}.")
        return sorted(folder.glob("*.npz"))

    def optimized_by(self, peer: str, name: str) -> Path | None:
        """The peer's result, kept until the model or the peer changes. None if the peer fails."""
        model = self.model(name)
        kept = self.folder / "peers" / f"{peer}-{self.environment.versions[peer]}" / model.name
        if kept.exists() and kept.stat().st_mtime >= model.stat().st_mtime:
            return kept
        with self.scratch() as scratch:
            result = Path(scratch, model.name)
            if not metered(f"{name}: {peer}", self.environment.peer_command(peer, model, result)):
                return None
            kept.parent.mkdir(parents=True, exist_ok=True)
            return result.replace(kept)
