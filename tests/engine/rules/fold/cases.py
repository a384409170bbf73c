"""Short ways to write the graphs that folding and pruning are tested on."""

import re

from tests.engine.support import parse

CONSTANTS = {
    "zero": 0.0,
    "minus_zero": -0.0,
    "one": 1.0,
    "ones": [[[[1.0]]]],
    "yes": True,
    "first": 0,
    "end": [2**63 - 1],
}


def graph(body, inputs="float[N,4,6] x", result="float[?,?,?]", opset=17, **weights):
    """A model from nodes that `;` separates, ending in `y`. An operand may be `[1, 2]`."""

    def store(match):
        weights[name := f"list{len(weights)}"] = [int(n) for n in match[2].split(",")]
        return match[1] + name

    body = re.sub(r"([(,] ?)\[([-\d, ]+)\]", store, body).replace(";", "\n")
    named = {name: data for name, data in CONSTANTS.items() if re.search(rf"\b{name}\b", body)}
    return parse(f"g ({inputs}) => ({result} y) {{ {body} }}", opset, **named, **weights)
