import json

import pytest

import foldry
from foldry import FoldryError
from foldry.indices import job

SPLIT = {"vars": {"x": [0, 29]}, "expr": "x // 6 * 6 + x % 6"}


@pytest.fixture
def run(tmp_path):
    def optimize(*lines, **options):
        path = tmp_path / "cases.jsonl"
        path.write_text("".join(f"{x if isinstance(x, str) else json.dumps(x)}\n" for x in lines))
        return foldry.optimize(path, **options)

    return optimize


def expressions(result):
    return [json.loads(line)["expr"] for line in result.to_text().splitlines()]


def test_only_the_expression_changes_whatever_the_file_is_called(tmp_path):
    line = '{"é": 1.50, "in": {"expr": "x+0"},"expr" : "%s", "vars": {"x": [0, null]}}\r\n'
    (tmp_path / "in").write_bytes(("\ufeff" + line % "x + 0" + "\r\n" + line % "x+1").encode())

    result = foldry.optimize(tmp_path / "in")

    [out] = result.save(tmp_path / "out.jsonl")
    assert out.read_bytes().decode() == line % "x" + "\r\n" + line % "x+1"
    assert result.report.saved.index_operations == 1
    assert [(r.rule, r.at) for r in result.report.rewrites] == [("index.simplify", ["line 1"])]


def test_c_comes_back_as_c(run):
    bounds = {"threadIdx.x": [0, 255], "k": [0, 3]}
    lines = [
        {"dialect": "c", "vars": bounds, "expr": expr}
        for expr in ("((((int)threadIdx.x) * 4 + k) / 32)", "(threadIdx.x * 4 + k) >> 5")
    ]
    assert expressions(run(*lines)) == ["threadIdx.x / 8", "threadIdx.x >> 3"]


@pytest.mark.parametrize("expr", ["t.x / 4", "t.x % 4", "t.x % 4 < 0 && 1"])
def test_undeclared_c_is_refused_where_the_dialects_differ(run, expr):
    with pytest.raises(FoldryError, match=r'line 2: .*at t\.x = -.*"dialect": "c"'):
        run(SPLIT, {"vars": {"t.x": [-9, 9]}, "expr": expr})


@pytest.mark.parametrize(
    ("bounds", "expr", "expected"),
    [
        ([0, None], "t.x / 4 * 4 + t.x % 4", "t.x"),
        (None, "t.x // 4 * 4 + t.x % 4", "t.x"),
        (None, "t.x < t.x + 1 && t.x < 3", "t.x < 3"),
        ([-9, 9], "t.x * 4 / 4", "t.x"),
    ],
)
def test_undeclared_c_is_accepted_where_they_agree(run, bounds, expr, expected):
    assert expressions(run({"vars": {"t.x": bounds}, "expr": expr})) == [expected]


def test_a_wrong_result_is_returned_unchanged_and_named(run, monkeypatch):
    monkeypatch.setattr(job, "simplify", lambda *_: "x")

    result = run(SPLIT, SPLIT | {"expr": "x % 29"})

    assert expressions(result) == ["x", "x % 29"]
    [refusal] = result.report.rolled_back
    assert refusal.at == ["line 2"]
    assert "x = 29" in refusal.reason


@pytest.mark.parametrize(
    "expr",
    ["x << 255 << 255", "x" + " << 255" * 60, "x" + " >> 255" * 60],
    ids=["unreadable", "unprintable", "divisor"],
)
def test_no_result_has_a_number_that_could_not_be_read(run, expr):
    assert expressions(run({"vars": {"x": None}, "expr": expr})) == [expr]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('{"expr": "x",}', "line 2, column 14"),
        ("[1]", "line 2: it must be an object"),
        ({"vars": {}}, '"expr" must be a string'),
        (SPLIT | {"expr": "x + y"}, "line 2, column 5 .*'y' is not in"),
        (SPLIT | {"expr": "x + * 2"}, "line 2, column 5"),
        (SPLIT | {"expr": "x + (2", "dialect": "c"}, "line 2, column 7 .*expected '\\)'"),
        (SPLIT | {"expr": "x * 1.5"}, "column 5 .*not integer arithmetic"),
        (SPLIT | {"expr": "0x" + "f" * 5000 + " ** x"}, "more than 256 bits"),
        (SPLIT | {"expr": "print(x)"}, "no function 'print'"),
        (SPLIT | {"expr": "0 < x < 3 && x"}, "chain of comparisons"),
        (SPLIT | {"dialect": "rust"}, '"dialect" must be'),
        (SPLIT | {"vars": {"x": [3, 1]}}, "'x' has no values"),
        (SPLIT | {"vars": {"x": [0, 1.5]}}, "bounds of 'x'"),
    ],
)
def test_mistakes_are_named_with_their_place(run, line, complaint):
    with pytest.raises(FoldryError, match=f"'cases.jsonl' .*{complaint}"):
        run(SPLIT, line)


@pytest.mark.parametrize("options", [{"opset": 17}, {"to": "onnx"}, {"inputs": [{"x": 1}]}])
def test_options_for_other_kinds_are_refused(run, options):
    with pytest.raises(FoldryError, match=f"--{next(iter(options))}") as caught:
        run(SPLIT, **options)
    assert caught.value.code == "invalid-options"


def test_the_rule_can_be_skipped(run):
    assert expressions(run(SPLIT, skip=["index"])) == [SPLIT["expr"]]


def test_the_result_is_not_saved_as_a_model(run, tmp_path):
    with pytest.raises(FoldryError, match=r"Name it \*\.jsonl"):
        run(SPLIT).save(tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()
