"""Builds and runs a stretch with TVM, in a process of its own.

TVM's parser runs Python, so it gets none of the author's text: only operators that Foldry knows,
with checked literals as arguments, under made-up names.
"""

from collections.abc import Sequence
from functools import partial
from itertools import count

from onnx_ir import DataType

from foldry.algebra import variables
from foldry.extras import install_command, is_installed
from foldry.foreign.program import CannotRunError, run_isolated
from foldry.foreign.relax import running
from foldry.foreign.relax.listing import Constants, Listing
from foldry.foreign.relax.splitting import Part
from foldry.foreign.relax.terms import UnfollowedError, values_in
from foldry.weights import Array

_MOST_SECONDS = 300


def run(part: Part, samples: Sequence[Sequence[Array]]) -> list[list[Array]]:
    if not is_installed("tvm"):
        raise CannotRunError(f"TVM is not installed ({install_command('tvm')})")
    if any(
        c.operator == "nn.batch_norm" and c.dtype == DataType.FLOAT16 for c in part.stretch.calls
    ):
        raise CannotRunError("TVM builds a batch_norm of float16 with results of another type")
    try:
        script = harmless_script(part)
    except UnfollowedError as error:
        raise CannotRunError(str(error)) from None
    return run_isolated(partial(running.run, script, samples), _MOST_SECONDS)


def harmless_script(part: Part) -> str:
    inputs, numbers, constants = part.stretch.inputs.values(), count(), Constants("constants")
    found = (v.text for _, type in inputs for dim in type.dims for v in variables(dim or 0))
    sizes = {name: f"s{n}" for n, name in enumerate(dict.fromkeys(found))}
    listing = Listing(constants, sizes, lambda _: f"v{next(numbers)}")
    listing.names.update({value: f"p{n}" for n, (value, _) in enumerate(inputs)})
    for made in part.stretch.calls:
        listing.add(made)
    signature = ", ".join(f"{listing.names[value]}: {listing.text(type)}" for value, type in inputs)
    returned = listing.text((*values_in([*part.results.values()]),))
    return "\n".join(
        [
            *(f'{name} = TypeVar("{name}")' for name in sizes.values()),
            *constants.definition(),
            "@I.ir_module\nclass Module:\n    @R.function",
            f"    def main({signature}):",
            *(f"        {line}" for line in (*listing.lines, f"return {returned}")),
        ]
    )
