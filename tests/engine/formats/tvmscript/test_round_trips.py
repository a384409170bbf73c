import pytest
import tvm
import tvm_ffi

from foldry.formats.tvmscript import parse, write
from foldry.loops.evaluation import evaluate
from foldry.loops.indices import simplify_indices
from foldry.loops.ir import Module
from tests.engine.loops.generated import GENERATED, arguments_for, assert_close, run_in_tvm


def without_regions(text):
    """TVM infers the regions that are not stated, which is how Foldry writes blocks."""
    lines = [
        line for line in text.split("\n") if not line.strip().startswith(("T.reads", "T.writes"))
    ]
    return tvm.script.from_source("\n".join(lines))


@pytest.mark.parametrize("name", GENERATED)
def test_what_tvm_prints_comes_back_equal(name):
    text = GENERATED[name]().script()
    written = write(parse(text))
    tvm.ir.assert_structural_equal(without_regions(written), without_regions(text))
    assert write(parse(written)) == written


@pytest.mark.parametrize("name", GENERATED)
def test_evaluation_agrees_with_tvm_on_the_simplified_function(name):
    [function] = parse(GENERATED[name]().script()).functions
    arguments = arguments_for(function)
    simplified = write(Module((simplify_indices(function),)))
    assert_close(evaluate(function, arguments), run_in_tvm(simplified, arguments))


def test_a_module_comes_back_equal():
    functions = {n: GENERATED[n]().with_attr("global_symbol", n) for n in ("dense", "symbolic")}
    functions["hidden"] = GENERATED["total"]().without_attr("global_symbol")
    text = tvm.IRModule(functions, attrs={"origin": "test"}).script()
    assert tvm_ffi.structural_equal(without_regions(write(parse(text))), without_regions(text))
