"""Writing a module as TVMScript, in the spelling that TVM itself prints."""

from collections.abc import Iterator
from contextlib import contextmanager

from foldry.formats.tvmscript.printing import Printer, attribute, quoted
from foldry.loops import ir
from foldry.loops.operators import apply, cast, is_zero
from foldry.loops.traversal import sizes, variables


def write(module: ir.Module) -> str:
    """Text for `tvm.script.from_source`, which takes no imports: they are comments."""
    writer = _Writer()
    writer.module(module)
    return "\n".join(writer.lines) + "\n"


def function_lines(function: ir.Function) -> list[str]:
    """One function, from its decorator on."""
    writer = _Writer()
    writer.function(function.name, function)
    return writer.lines


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.level = 0
        self.printer = Printer()
        self.loops: dict[ir.Var, ir.For] = {}

    def line(self, text: str) -> None:
        self.lines.append("    " * self.level + text)

    @contextmanager
    def indented(self) -> Iterator[None]:
        self.level += 1
        before = len(self.lines)
        yield
        if len(self.lines) == before:
            self.line("T.evaluate(0)")
        self.level -= 1

    def module(self, module: ir.Module) -> None:
        self.line("# from tvm.script import tirx as T")
        if module.name is not None:
            self.lines[:0] = ["# from tvm.script import ir as I"]
            self.lines += ["", "@I.ir_module", f"class {Printer().fresh(module.name)}:"]
            self.level = 1
            self.attributes("I.module_attrs", module.attributes)
        names = Printer()
        for function in module.functions:
            if not self.lines[-1].endswith(":"):
                self.lines.append("")
            self.printer = Printer()
            self.function(names.fresh(function.name), function)

    def function(self, name: str, function: ir.Function) -> None:
        printer = self.printer
        for thing in (*function.parameters, *sizes(function)):
            printer.declare(thing)
        buffers = [p for p in function.parameters if isinstance(p, ir.Buffer)]
        handles = {b: printer.fresh(f"{b.name}_handle") for b in buffers if variables(b.shape)}
        signature = (
            f"{printer.name(p)}: T.{p.dtype}"
            if isinstance(p, ir.Var)
            else f"{handles[p]}: T.handle"
            if p in handles
            else f"{printer.name(p)}: T.Buffer({self.buffer(p)})"
            for p in function.parameters
        )
        self.line(f"@T.prim_func({'private=True, ' * function.private}s_tir=True)")
        self.line(f"def {name}({', '.join(signature)}):")
        with self.indented():
            self.attributes("T.func_attr", function.attributes)
            for size in sizes(function):
                self.line(f"{printer.name(size)} = T.{size.dtype}()")
            for buffer, handle in handles.items():
                self.line(
                    f"{printer.name(buffer)} = T.match_buffer({handle}, {self.buffer(buffer)})"
                )
            self.root(function)

    def root(self, function: ir.Function) -> None:
        # TVM adds the root block, unless it can take the body for one.
        lone = [type(s) for s in function.body] == [ir.Block]
        if not function.root_attributes and not lone:
            self.allocations(function.allocations)
            self.body(function.body)
            return
        self.line('with T.sblock("root"):')
        with self.indented():
            self.line("T.reads()")
            self.line("T.writes()")
            self.attributes("T.sblock_attr", function.root_attributes)
            self.allocations(function.allocations)
            self.body(function.body)

    def attributes(self, function: str, attributes: ir.Attributes) -> None:
        if attributes:
            self.line(f"{function}({attribute(dict(attributes))})")

    def buffer(self, buffer: ir.Buffer) -> str:
        shape = self.printer.items(buffer.shape) + "," * (len(buffer.shape) == 1)
        options = [f"scope={quoted(buffer.scope)}"] * (buffer.scope != "global")
        options += [f"{option}={value}" for option, value in buffer.alignment.items()]
        return ", ".join([f"({shape})", quoted(buffer.dtype), *options])

    def allocations(self, buffers: tuple[ir.Buffer, ...], by: str = "sblock_alloc_buffer") -> None:
        for buffer in buffers:
            self.line(f"{self.printer.declare(buffer)} = T.{by}({self.buffer(buffer)})")

    def suite(self, head: str, body: ir.Body) -> None:
        self.line(head)
        with self.printer.scope(), self.indented():
            self.body(body)

    def body(self, body: ir.Body) -> None:
        expr = self.printer.expr
        for node in body:
            match node:
                case ir.Store():
                    self.line(f"{expr(ir.Load(node.buffer, node.indices))} = {expr(node.value)}")
                case ir.Let():
                    value = expr(node.value)
                    self.line(
                        f"{self.printer.declare(node.var)}: T.let[T.{node.var.dtype}] = {value}"
                    )
                case ir.Allocate():
                    self.allocations((node.buffer,), "alloc_buffer")
                case ir.If():
                    self.suite(f"if {expr(node.condition)}:", node.then)
                    if node.otherwise:
                        self.suite("else:", node.otherwise)
                case ir.For():
                    with self.printer.scope():
                        self.loop(node)
                case ir.Block():
                    self.line(f"with T.sblock({quoted(node.name)}):")
                    with self.printer.scope(), self.indented():
                        self.block(node)

    def loop(self, loop: ir.For) -> None:
        nest = [loop]
        while _is_plain(loop) and len(nest[-1].body) == 1:
            inner = nest[-1].body[0]
            if not isinstance(inner, ir.For) or not _is_plain(inner):
                break
            if variables(inner.extent) & {outer.var for outer in nest}:
                break
            nest.append(inner)
        function, given = "T.grid", [self.range(each) for each in nest]
        if len(nest) == 1:
            function = "range" if _is_plain(loop) else f"T.{loop.kind}"
            if loop.thread is not None:
                given.append(f"thread={quoted(loop.thread)}")
            if loop.annotations:
                given.append(f"annotations={attribute(dict(loop.annotations))}")
        self.loops.update({each.var: each for each in nest})
        names = ", ".join(self.printer.declare(each.var) for each in nest)
        self.suite(f"for {names} in {function}({', '.join(given)}):", nest[-1].body)

    def range(self, ranged: ir.For | ir.Axis) -> str:
        """The extent, or the start and the stop. Their type gives the variable its own."""
        start, extent = (cast(part, ranged.var.dtype) for part in (ranged.start, ranged.extent))
        match start, extent:
            case ir.Const(0), _:
                return self.printer.expr(extent)
            case ir.Const(first), ir.Const(count):
                stop: ir.Expr = ir.Const(first + count, start.dtype)
            case _, ir.Op("sub", (end, begin)) if begin == start:
                stop = end
            case _:
                stop = apply("add", start, extent)
        return self.printer.items((start, stop))

    def block(self, block: ir.Block) -> None:
        printer = self.printer
        if len(block.axes) > 1 and all(map(self.follows_loop, block.axes)):
            kinds = quoted("".join(axis.kind[0].upper() for axis in block.axes))
            values = printer.items(axis.value for axis in block.axes)
            names = ", ".join(printer.declare(axis.var) for axis in block.axes)
            self.line(f"{names} = T.axis.remap({kinds}, [{values}])")
        else:
            for axis in block.axes:
                domain = self.range(axis) if is_zero(axis.start) else f"({self.range(axis)})"
                binding = f"T.axis.{axis.kind}({domain}, {printer.expr(axis.value)})"
                self.line(f"{printer.declare(axis.var)} = {binding}")
        if block.predicate is not None:
            self.line(f"T.where({printer.expr(block.predicate)})")
        self.attributes("T.sblock_attr", block.attributes)
        self.allocations(block.allocations)
        if block.init:
            self.suite("with T.init():", block.init)
        self.body(block.body)

    def follows_loop(self, axis: ir.Axis) -> bool:
        loop = self.loops.get(axis.value) if isinstance(axis.value, ir.Var) else None
        return (
            loop is not None
            and axis.kind in ("spatial", "reduce")
            and (loop.var.dtype, self.range(loop)) == (axis.var.dtype, self.range(axis))
        )


def _is_plain(loop: ir.For) -> bool:
    return loop.kind == "serial" and not loop.annotations and is_zero(loop.start)
