import pytest

from foldry import formats
from tests.engine.support import parse, weight

IMPORTS = '<ir_version: 10, opset_import: ["" : 17, "acme" : 1]>'
AROUND = (
    IMPORTS
    + """g (float[n, 4] x) => (float[n, 3] y) {
    %s
    b = acme.Secret<level = 2>(a)
    c = MatMul(b, w)
    %s
}"""
)
IN_A_BRANCH = (
    IMPORTS
    + """g (float[n, 4] x, bool go) => (float[n, 4] y) {
    y = If(go) <
        then_branch = yes () => (float[n, 4] b) { %s  b = acme.Secret(a) },
        else_branch = no () => (float[n, 4] c) { c = Neg(x) }
    >
}"""
)


def around(before="a = Relu(x)", after="y = Relu(c)"):
    return parse(AROUND % (before, after), w=weight(4, 3), zero=0.0)


def test_rewrites_on_both_sides_of_an_unknown_operator_pass(checker):
    check = checker(around())
    candidate = around("a = Max(x, zero)", "y = Max(zero, c)")
    assert check.mismatch(formats.read(candidate).model) is None
    assert check.report().verdict == "verified-in-regions"
    assert "acme.Secret" in check.report().summary
    assert not check.frozen


@pytest.mark.parametrize(
    ("candidate", "place"),
    [({"before": "a = Abs(x)"}, "input 0 of acme.Secret"), ({"after": "y = Abs(c)"}, "output 'y'")],
)
def test_faults_on_either_side_are_caught(mismatch, candidate, place):
    assert place in mismatch(around(), around(**candidate))


def test_the_operator_itself_must_not_change(mismatch):
    candidate = around()
    candidate.graph.node[1].attribute[0].i = 3
    assert mismatch(around(), candidate)


def test_an_unknown_operator_inside_a_branch(mismatch):
    original = parse(IN_A_BRANCH % "a = Relu(x)")
    assert mismatch(original, parse(IN_A_BRANCH % "a = Max(x, zero)", zero=0.0)) is None
    assert mismatch(original, parse(IN_A_BRANCH % "a = Abs(x)"))


def test_a_standard_operator_without_a_kernel_is_frozen(checker):
    text = "g (double[1, 1, n] x) => (double[1, 1, n] y) { a = %s(x)  y = Conv(a, a) }"
    check = checker(parse(text % "Abs"))
    assert check.frozen == {"y"}
    assert check.mismatch(formats.read(parse(text % "Abs")).model) is None
    assert check.mismatch(formats.read(parse(text % "Neg")).model)
