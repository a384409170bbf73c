"""Libraries that are installed on request."""

from importlib.util import find_spec

from foldry_schemas.errors import FoldryError


def install_command(extra: str) -> str:
    return f"pip install 'foldry[{extra}]'"


def is_installed(module: str) -> bool:
    return find_spec(module) is not None


def require_extra(extra: str, module: str, purpose: str) -> None:
    if not is_installed(module):
        way_out = f"Install it where the job runs, with: {install_command(extra)}"
        raise FoldryError("cannot-comply", f"{purpose} needs an extra. {way_out}")
