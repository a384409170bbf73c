"""The entry point. It imports only the command that was asked for, since start-up time counts."""

import argparse
import atexit
import gc
import importlib
import signal
import sys
from collections.abc import Callable, Sequence

from foldry_cli.terminal import printable

_COMMANDS = {
    "optimize": "Optimize a model, check it against the original, and time it.",
    "passes": "List the rules that --passes and --skip can name.",
    "serve": "Run the HTTP API, with a worker and Redis.",
    "worker": "Run a worker for a service.",
}

_EXIT_CODES = {
    "invalid-options": 2,
    "invalid-request": 2,
    "invalid-model": 3,
    "invalid-inputs": 3,
    "cannot-comply": 4,
    "limit-exceeded": 4,
    "timed-out": 4,
    "out-of-memory": 4,
    "forbidden": 5,
    "unavailable": 5,
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # A command makes many objects that last to its end. Scanning them is a sixth of a small job.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        arguments = _parser(words).parse_args(words or ["--help"])
        return _explaining_errors(lambda: arguments.run(arguments))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


class _ShowVersion(argparse.Action):
    """Unlike argparse's own action, this looks the version up only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("foldry", version("foldry"))
        parser.exit()


def _parser(words: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="foldry",
        description="Makes models faster, and shows the evidence.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in words:
            module = importlib.import_module(f"foldry_cli.commands.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def _explaining_errors(command: Callable[[], None]) -> int:
    from foldry_schemas.errors import FoldryError
    from foldry_schemas.problem import ServiceError

    try:
        command()
    except (FoldryError, ServiceError) as error:
        return _fail(error.message, _EXIT_CODES.get(error.code, 1))
    except BrokenPipeError:
        sys.stdout = None  # Or Python would try to flush it once more, and complain.
        return 128 + signal.SIGPIPE
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        return _fail(cause, _EXIT_CODES["unavailable"])
    return 0


def _fail(message: str, exit_code: int) -> int:
    print("foldry: error:", *map(printable, message.split("\n")), file=sys.stderr)
    return exit_code
