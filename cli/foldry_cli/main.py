"""The entry point. It imports only the command that was asked for, since start-up time counts."""

import argparse
import atexit
import gc
import importlib
import io
import signal
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn

from foldry_cli.process import TerminatedError
from foldry_cli.terminal import complain, print_document

if TYPE_CHECKING:
    from foldry_schemas.problem import ProblemCode

_COMMANDS = {
    "optimize": "Optimize a model, check it against the original, and time it.",
    "batch": "Optimize many models, with several option sets and on several devices.",
    "passes": "List the rules that --passes and --skip can name.",
    "serve": "Run the HTTP API, with a worker and Redis.",
    "worker": "Run a worker for a service.",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # A command makes many objects that last to its end. Scanning them is a sixth of a small job.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the locale's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _parser(words).parse_args(words or ["--help"])
        return _explaining_errors(lambda: arguments.run(arguments), words)
    except KeyboardInterrupt as stop:
        _answer_in_json(words, "cancelled", "The command was interrupted.")
        return 128 + (signal.SIGTERM if isinstance(stop, TerminatedError) else signal.SIGINT)


class _ShowVersion(argparse.Action):
    """Unlike argparse's own action, this looks the version up only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("foldry", version("foldry"))
        parser.exit()


def _parser(words: list[str]) -> argparse.ArgumentParser:
    class Parser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            _answer_in_json(words, "invalid-options", message)
            super().error(message)

    parser = Parser(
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


def _explaining_errors(command: Callable[[], int | None], words: list[str]) -> int:
    from foldry_cli.failures import EXPECTED, exit_code, problem_of

    try:
        return command() or 0
    except BrokenPipeError:
        sys.stdout = None  # Or Python would try to flush it once more, and complain.
        return 128 + signal.SIGPIPE
    except EXPECTED as error:
        problem = problem_of(error)
        _answer_in_json(words, problem.code, problem.detail)
        complain(problem.detail)
        return exit_code(problem.code)
    except Exception as error:
        _answer_in_json(words, "internal-error", f"Foldry failed: {error!r}.")
        raise


def _answer_in_json(words: list[str], code: "ProblemCode", detail: str) -> None:
    if "--json" in words:
        from foldry_cli.failures import as_text
        from foldry_cli.outcome import Outcome
        from foldry_schemas.problem import Problem

        outcome = Outcome(status="failed", error=Problem.of(code, as_text(detail)))
        print_document(outcome.model_dump_json(indent=2) + "\n")
