"""The flags that commands share. Those for a job are generated from `Options`."""

import argparse
import re
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from foldry_cli.gate import add_gate_flag
from foldry_schemas.options import Options
from foldry_schemas.plan import read_plan


def add_data_dir_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir",
        type=Path,
        metavar="DIR",
        help="Where jobs are kept; by default FOLDRY_DATA_DIR, or the user's data folder.",
    )


def add_job_flags(parser: argparse.ArgumentParser) -> None:
    """What `optimize` and `batch` share."""
    add = parser.add_argument
    add(
        "--inputs",
        type=Path,
        action="append",
        default=[],
        metavar="F.npz",
        help="Sample inputs; repeat it for several.",
    )
    add("--server", metavar="URL", help="Work on this server, with the key in FOLDRY_API_KEY.")
    add("--no-cache", action="store_true", help="Have the server ignore identical earlier jobs.")
    add_gate_flag(parser)
    add_option_flags(parser)


def add_option_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how to rewrite, check and time")
    for name, field in Options.model_fields.items():
        group.add_argument(
            f"--{name.replace('_', '-')}",
            default=argparse.SUPPRESS,
            help=(field.description or "").replace("%", "%%"),
            **(_SPECIAL.get(name) or _flag_for(field.annotation)),
        )


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options that were on the command line, not yet validated."""
    given = {name: value for name, value in vars(arguments).items() if name in Options.model_fields}
    given |= {name: dict(given[name]) for name in ("shape", "set_shape") if name in given}
    if "plan" in given:
        given["plan"] = read_plan(given["plan"])
    return given


def _flag_for(annotation: Any) -> dict[str, Any]:
    if get_origin(annotation) in (Union, UnionType):
        (annotation,) = set(get_args(annotation)) - {NoneType}
    if annotation is bool:
        return {"action": "store_true"}
    if get_origin(annotation) is Literal:
        return {"choices": get_args(annotation)}
    if get_origin(annotation) is list:
        return {"action": "extend", "type": _words, "metavar": "A,B"}
    return {"metavar": {int: "N", float: "X"}.get(annotation)}  # `Options` converts the text.


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _tensor_names(text: str) -> list[str]:
    """A name may hold spaces, and commas after a backslash."""
    return [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", text)]


def _shape(text: str) -> tuple[str, list[int | str]]:
    match = re.fullmatch(r"(.+):\s*(\w+(?:\s*,\s*\w+)*|)", text)
    if not match:
        example = "image:1,3,224,224; in --set-shape, a name such as batch is a dynamic size"
        raise argparse.ArgumentTypeError(f"write {text!r} as NAME:SIZES, as in {example}")
    return match[1], [int(size) if size.isdecimal() else size for size in _words(match[2])]


def _operators_in(path: str) -> list[str]:
    from foldry.formats.plain import decoded

    try:
        return _words(re.sub("#.*", "", decoded(Path(path).read_bytes())))
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {path!r}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise argparse.ArgumentTypeError(f"{path!r} must be UTF-8 text") from None


_SPECIAL: dict[str, dict[str, Any]] = {
    "shape": {"action": "append", "type": _shape, "metavar": "NAME:1,3,224,224"},
    "set_shape": {"action": "append", "type": _shape, "metavar": "NAME:batch,3,224,224"},
    "drop_outputs": {"action": "extend", "type": _tensor_names, "metavar": "A,B"},
    "outputs": {"action": "extend", "type": _tensor_names, "metavar": "A,B"},
    "slice_output": {"action": "append", "metavar": "NAME[INDEX]"},
    "ignore_padding": {"metavar": "MASK"},
    "plan": {"type": Path, "metavar": "R.json"},
    "allow_ops": {"action": "extend", "type": _operators_in, "metavar": "FILE"},
}
