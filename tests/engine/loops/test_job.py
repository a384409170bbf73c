from dataclasses import replace

import numpy as np
import pytest

import foldry
from foldry import FoldryError
from foldry.loops import rules, timing
from foldry.loops.check import Checker, summary_of
from foldry.loops.harmless import harmless
from foldry.loops.ir import Op
from foldry.loops.traversal import replace as rebuilt
from foldry.timing import Race
from foldry_schemas.options import Options
from tests.engine.loops.rules.scripts import nest, parsed, script, temporaries, written

LAYER = script(
    "A[4,8] B[8,6] bias[6] out[4,6]",
    "t[4,6]",
    nest("i=4 j=6 k=8", "t[i, j] = t[i, j] + A[i, k] * B[k, j]", init="T.float32(0)"),
    nest("i=4 j=6", "out[i, j] = T.max(t[i, j] + bias[j], T.float32(0))"),
)


@pytest.fixture
def run(tmp_path):
    def optimize(text, **options):
        (tmp_path / "kernel").write_text(text)
        return foldry.optimize(tmp_path / "kernel", **{"no_benchmark": True, **options})

    return optimize


def test_a_function_is_fused_and_checked_on_given_and_generated_data(run):
    shapes = {"A": (4, 8), "B": (8, 6), "bias": (6,)}
    result = run(LAYER, inputs={name: np.ones(shape, "float32") for name, shape in shapes.items()})

    report = result.report
    assert max(temporaries(parsed(result.to_text())).values(), default=0) <= 6
    assert report.saved.buffer_bytes >= 4 * 18
    assert (report.check.user_samples, report.check.generated_samples) == (1, 3)
    assert [(r.rule, r.changes_results) for r in report.rewrites] == [("fuse.epilogue", False)]


def test_only_the_samples_that_ran_are_counted():
    text = script("A[n]", "t[n,n,n]", nest("i=n", "A[i] = A[i] + A[i]"))
    feeds = [{"A": np.ones(size, "float32")} for size in (2, 1000)]

    check = summary_of([Checker(parsed(text), feeds, Options())], "")

    assert (check.user_samples, check.generated_samples) == (1, 0)


def test_the_per_step_rule_runs_only_by_name_and_is_marked(run):
    assert run(LAYER, passes=["fuse"]).report.rewrites[0].rule == "fuse.epilogue"

    report = run(LAYER, passes=[rules.PER_STEP]).report

    assert [(r.rule, r.changes_results) for r in report.rewrites] == [(rules.PER_STEP, True)]
    assert "every step" in report.check.summary


def test_a_wrong_rewrite_is_rolled_back_and_named(run, monkeypatch):
    def without_relu(function, allowed, log):
        if not allowed(site := rules.Site("index.faulty", "main")):
            return function
        log.applied.append(site)
        return rebuilt(
            function, lambda n: n.args[0] if isinstance(n, Op) and n.op == "max" else None
        )

    faulty = rules.LoopRule("index.faulty", without_relu)
    monkeypatch.setattr(rules, "RULES", (faulty, *rules.RULES))

    result = run(LAYER)

    assert [refusal.rule for refusal in result.report.rolled_back] == ["index.faulty"]
    assert [rule.rule for rule in result.report.rewrites] == ["fuse.epilogue"]
    assert "T.max" in result.to_text()


def test_a_function_that_leaves_its_buffers_is_neither_changed_nor_compiled(run):
    report = run(LAYER.replace("A[i, k]", "A[i, k + 1]"), no_benchmark=False).report

    assert not report.rewrites
    assert "cannot be checked" in report.rolled_back[0].reason
    assert report.timing is None


def test_tvm_builds_and_runs_both_versions(run):
    report = run(LAYER, no_benchmark=False, threads=1, device="cuda").report

    assert report.timing.host.device == "cpu"
    assert report.timing.host.runtime.startswith("tvm ")
    assert list(report.timing.after.operator_ms) == ["main"]
    assert not report.rolled_back


def test_a_slower_result_is_not_returned_and_the_plan_repeats_that(run, monkeypatch):
    def slower(before, after, arguments, *_):
        seconds = 1.0 if after == before else 2.0
        return timing.Timed(Race([1.0] * 9, [seconds] * 9), (arguments, arguments), {}, "tvm")

    monkeypatch.setattr(timing, "time_both", slower)

    result = run(LAYER, no_benchmark=False)

    assert not result.report.rewrites
    assert "fuse.epilogue, 'main' measured 0.50×" in result.report.notes[0]
    assert run(LAYER, plan=result.report.plan).to_text() == result.to_text()


def test_without_tvm_a_note_says_how_to_install_it(run, monkeypatch):
    monkeypatch.setattr(timing, "has_tvm", lambda: False)
    assert "pip install 'foldry[tvm]'" in run(LAYER, no_benchmark=False).report.notes[0]


def test_no_text_of_the_user_reaches_tvm():
    text = LAYER.replace("bias", "mine").replace('sblock("t")', 'sblock("mine")')
    text = text.replace("main", "mine").replace("True}", 'True, "mine": "mine"}')
    function = replace(parsed(text), root_attributes={"pragma_import_c": "mine"})

    assert "mine" not in written(harmless(function))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"opset": 17}, "--opset"),
        ({"to": "jsonl"}, "cannot write TVMScript as jsonl"),
        ({"shape": {"A": [5, 8]}}, "No parameter 'A'"),
        ({"inputs": {"A": np.ones((4, 8), "float32")}}, "lacks 'B', 'bias'"),
    ],
)
def test_requests_that_do_not_fit_are_refused(run, options, complaint):
    with pytest.raises(FoldryError, match=complaint):
        run(LAYER, **options)
