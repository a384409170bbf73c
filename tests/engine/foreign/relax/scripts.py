"""Small Relax modules, and TVM as their judge."""

import re
import textwrap

import numpy as np
import pytest

import foldry


def tensor(*dims, dtype="float32"):
    return f'R.Tensor({dims!r}, "{dtype}")'


def module(parameters, body, *, members="", decorator="@R.function", before=""):
    signature = ", ".join(f"{name}: {type}" for name, type in parameters.items())
    function = f"{decorator}\ndef main({signature}):\n" + _indented(body)
    return f"{before}@I.ir_module\nclass Module:\n{_indented(members)}{_indented(function)}"


def _indented(text):
    return textwrap.indent(textwrap.dedent(text).strip("\n"), "    ") + "\n"


def optimized(folder, text, **options):
    """By default without Foldry's own check, so that the tests see what the rules wrote."""
    path = folder / "module.py"
    path.write_bytes(text.encode())
    return foldry.optimize(path, **{"no_verify": True, "no_benchmark": True} | options)


def arrays(parameters, n=3):
    """Positive numbers for each parameter; `n` is every symbolic size."""
    rng, found = np.random.default_rng(0), []
    for type in parameters.values():
        dims, dtype = re.fullmatch(r'R.Tensor\(\((.*)\), "(\w+)"\)', type).groups()
        shape = [int(d) if d.isdigit() else n for d in re.findall(r"\w+", dims)]
        found.append(np.asarray(rng.uniform(0.5, 2.5, shape)).astype(dtype))
    return found


def in_tvm(text, inputs, transform=None):
    tvm = pytest.importorskip("tvm")
    from tvm import relax

    parsed = tvm.script.from_source(text)
    parsed = getattr(relax.transform, transform)()(parsed) if transform else parsed
    machine = relax.VirtualMachine(tvm.compile(parsed, target="llvm"), tvm.cpu())
    return _flat(machine["main"](*map(tvm.runtime.tensor, inputs)))


def _flat(result):
    if hasattr(result, "numpy"):
        return [result.numpy()]
    return [array for part in result for array in _flat(part)]


def assert_close(got, expected, tolerance=1e-4):
    assert [(a.dtype, a.shape) for a in got] == [(a.dtype, a.shape) for a in expected]
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def assert_same_in_tvm(result, original, parameters):
    inputs = arrays(parameters)
    assert_close(in_tvm(result, inputs), in_tvm(original, inputs))
