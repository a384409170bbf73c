"""Writes recurrences in ONNX's syntax, choosing among the ways in which exporters spell them."""

import random
from itertools import count

import numpy as np

from tests.engine.support import parse

FEATURES, WIDTH = 3, 4
GATES = {"GRU": "zrn", "LSTM": "ifgo", "RNN": "n"}


class Text:
    """The lines of a graph, and its weights."""

    def __init__(self, seed):
        self.lines, self.weights, self._names = [], {}, count()
        self.numbers = np.random.default_rng(seed)

    def op(self, name, *operands, results=1, **attributes):
        outputs = [f"v{next(self._names)}" for _ in range(results)]
        given = ", ".join(o if isinstance(o, str) else self.constant(o) for o in operands)
        listed = ", ".join(f"{key} = {value}" for key, value in attributes.items())
        self.lines.append(f"{', '.join(outputs)} = {name} {listed and f'<{listed}>'} ({given})")
        return outputs[0] if results == 1 else outputs

    def constant(self, array):
        self.weights[name := f"w{next(self._names)}"] = array
        return name

    def random(self, *shape):
        return self.numbers.standard_normal(shape) / 2

    def take(self):
        lines, self.lines = self.lines, []
        return "\n".join(lines)


class Cell:
    """One layer. Its spelling is chosen once, and is the same in every step."""

    def __init__(self, text, rng, kind, features, may_hoist):
        self.text, self.kind, pick = text, kind, rng.choice
        self.order = rng.sample(GATES[kind], len(GATES[kind]))
        self.reset_before = kind == "GRU" and pick([False, True])
        together = kind != "GRU" or self.reset_before
        self.layout = pick(["joint", "separate", *["concatenated"] * together])
        self.hoisted = may_hoist and self.layout == "joint" and pick([False, True])
        self.product, self.cut = pick(["Gemm", "GemmT", "MatMul"]), pick(["Split", "Slice"])
        self.blend, self.commuted = rng.randrange(4), pick([False, True])
        self.biased, self.forget_bias = pick([False, True]), pick([0.0, 1.0])
        self.gating, self.squashing = (
            pick(["Sigmoid"] * 3 + ["HardSigmoid"]),
            pick(["Tanh", "Relu"]),
        )
        self.parameters = {
            (side, gate): (text.random(rows, WIDTH), text.random(WIDTH))
            for side, rows in (("x", features), ("h", WIDTH))
            for gate in self.order
        }

    def linear(self, value, sides, gates, product=None):
        op, product = self.text.op, product or self.product
        matrix = np.block([[self.parameters[side, gate][0] for gate in gates] for side in sides])
        bias = [np.hstack([self.parameters[sides[0], g][1] for g in gates])] * self.biased
        if product == "MatMul":
            result = op("MatMul", value, matrix)
            return self.both("Add", result, *bias) if bias else result
        if product == "Gemm":
            return op("Gemm", value, matrix, *bias)
        return op("Gemm", value, matrix.T.copy(), *bias, transB=1)

    def both(self, name, left, right):
        return self.text.op(name, *((right, left) if self.commuted else (left, right)))

    def parts(self, value, gates):
        op = self.text.op
        if len(gates) == 1:
            return {gates[0]: value}
        if self.cut == "Split":
            return dict(zip(gates, op("Split", value, results=len(gates), axis=-1), strict=True))
        return {
            gate: op("Slice", value, [i * WIDTH], [(i + 1) * WIDTH], [1])
            for i, gate in enumerate(gates)
        }

    def projections(self, value, side, gates):
        if self.layout == "separate":
            return {gate: self.linear(value, side, gate) for gate in gates}
        if side == "x":
            whole = value if self.hoisted else self.linear(value, side, self.order)
            return self.parts(whole, self.order)
        return self.parts(self.linear(value, side, gates), gates)

    def sums(self, x, h, gates):
        if self.layout == "concatenated":
            return self.parts(self.linear(self.text.op("Concat", x, h, axis=1), "xh", gates), gates)
        left, right = self.projections(x, "x", gates), self.projections(h, "h", gates)
        return {gate: self.both("Add", left[gate], right[gate]) for gate in gates}

    def step(self, x, h, c=None):
        op, both = self.text.op, self.both
        if self.kind == "GRU":
            return [self.gru(x, h)]
        sums = self.sums(x, h, self.order)
        if self.kind == "RNN":
            return [op(self.squashing, sums["n"])]
        if self.forget_bias:
            sums["f"] = both("Add", sums["f"], self.forget_bias)
        i, f, o = (op(self.gating, sums[gate]) for gate in "ifo")
        c = both("Add", both("Mul", f, c), both("Mul", i, op(self.squashing, sums["g"])))
        return [both("Mul", o, op("Tanh", c)), c]

    def gru(self, x, h):
        op, both = self.text.op, self.both
        if self.reset_before:
            sums = self.sums(x, h, [gate for gate in self.order if gate != "n"])
            z, r = (op(self.gating, sums[gate]) for gate in "zr")
            candidate = self.sums(x, both("Mul", r, h), ["n"])["n"]
        else:
            left, right = self.projections(x, "x", self.order), self.projections(h, "h", self.order)
            z, r = (op(self.gating, both("Add", left[gate], right[gate])) for gate in "zr")
            candidate = both("Add", left["n"], both("Mul", r, right["n"]))
        n = op(self.squashing, candidate)
        kept, new = (h, n) if self.blend % 2 else (n, h)
        if self.blend < 2:
            return both("Add", both("Mul", op("Sub", 1.0, z), new), both("Mul", z, kept))
        return both("Add", both("Mul", op("Sub", kept, new), z), new)


class Recurrence:
    """A model of one or two layers, with their final states and perhaps all steps as outputs."""

    def __init__(self, seed, kind, form):
        rng, self.text, self.form = random.Random(f"{seed}{kind}{form}"), Text(seed), form
        pick, text = rng.choice, self.text
        self.length = pick([2, 5] if form == "unrolled" else [1, 5, "T"])
        self.batch = pick([1, 2, "B"])
        self.axis, self.backwards, self.all_steps = (pick([0, 1]) for _ in range(3))
        self.layers = [Cell(text, rng, kind, FEATURES, may_hoist=True)]
        self.layers += [Cell(text, rng, kind, WIDTH, may_hoist=False)] * pick([0, 0, 1])
        dims = [self.batch, self.length] if self.axis else [self.length, self.batch]
        self.inputs = [f"float[{dims[0]}, {dims[1]}, {FEATURES}] x"]
        self.per_layer = 2 if kind == "LSTM" else 1
        start = pick(["zeros", "input", "learned"])
        initial = [self.initial(start) for _ in range(self.per_layer * len(self.layers))]
        first = self.layers[0]
        x = first.linear("x", "x", first.order, "MatMul") if first.hoisted else "x"
        results = getattr(self, form)(x, initial)
        outputs = [f"float[?, ?] {name}" for name in results[: len(initial)]]
        outputs += [f"float[?, ?, ?] {name}" for name in results[len(initial) :]]
        graph = f"g ({', '.join(self.inputs)}) => ({', '.join(outputs)}) {{\n{text.take()}\n}}"
        self.model = parse(graph, **text.weights)

    def size(self, axis):
        return self.text.op("Shape", "x", start=axis, end=axis + 1)

    def initial(self, start):
        op = self.text.op
        if start == "input":
            self.inputs.append(f"float[{self.batch}, {WIDTH}] s{len(self.inputs)}")
            return self.inputs[-1].split()[-1]
        dims = op("Concat", self.size(1 - self.axis), [WIDTH], axis=0)
        if start == "zeros":
            return op("ConstantOfShape", dims)
        return op("Expand", self.text.random(1, WIDTH), dims)

    def step(self, x, states):
        """The new states, and the last layer's output."""
        updated = []
        for cell in self.layers:
            new = cell.step(x, *states[len(updated) : len(updated) + self.per_layer])
            x, updated = new[0], updated + new
        return updated, x

    def unrolled(self, x, states):
        op, steps = self.text.op, []
        for t in range(self.length)[:: -1 if self.backwards else 1]:
            states, y = self.step(op("Gather", x, t, axis=self.axis), states)
            steps.append(y)
        if not self.all_steps:
            return states
        steps = [op("Unsqueeze", y, [self.axis]) for y in steps]
        return [*states, op("Concat", *steps, axis=self.axis)]

    def body(self, frame, count, before=(), after=(), first=()):
        names = [f"state{i}" for i in range(count)]
        states, y = self.step(frame, names)
        results = [*states, *([self.text.op("Identity", y)] if self.all_steps else [])]
        inputs = ", ".join([*before, *(f"float[?, ?] {name}" for name in names), *after])
        outputs = ", ".join([*first, *(f"float[?, ?] {name}" for name in results)])
        return f"b ({inputs}) => ({outputs}) {{\n{self.text.take()}\n}}"

    def repeat(self, outer, name, *operands, states, **attributes):
        self.text.lines.append(outer)
        results = self.text.op(name, *operands, results=states + self.all_steps, **attributes)
        return [results] if isinstance(results, str) else results

    def loop(self, x, states):
        op = self.text.op
        trips = op("Squeeze", self.size(self.axis))
        outer = self.text.take()
        t = op("Sub", op("Sub", trips, 1), "i") if self.backwards else "i"
        going = op("Identity", "go")
        frame = op("Gather", x, t, axis=self.axis)
        body = self.body(frame, len(states), ["int64 i", "bool go"], first=[f"bool {going}"])
        return self.repeat(outer, "Loop", trips, True, *states, states=len(states), body=body)

    def scan(self, x, states):
        outer = self.text.take()
        body = self.body("frame", len(states), after=["float[?, ?] frame"])
        attributes = {"scan_input_axes": [self.axis], "scan_input_directions": [self.backwards]}
        if self.all_steps:
            attributes |= {"scan_output_axes": [self.axis]}
            attributes |= {"scan_output_directions": [self.backwards]}
        return self.repeat(
            outer,
            "Scan",
            *states,
            x,
            states=len(states),
            body=body,
            num_scan_inputs=1,
            **attributes,
        )
