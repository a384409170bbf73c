import argparse
from importlib.metadata import version
from pathlib import Path

from foldry.catalog import catalog
from foldry_cli.commands import passes
from foldry_cli.flags import add_option_flags, given_options
from foldry_cli.main import main
from foldry_cli.reports import write_report
from foldry_cli.terminal import printable
from foldry_schemas.options import Options
from foldry_schemas.report import ModelSummary
from tests.service import foldry
from tests.store.support import REPORT


def parse(*words):
    parser = argparse.ArgumentParser()
    add_option_flags(parser)
    return Options.parse(given_options(parser.parse_args(words)))


def test_flags_become_options(tmp_path):
    (tmp_path / "ops").write_text("Add, Mul  # and no more than\nRelu\n")
    words = "--shape in:0:1,3 --shape s: --skip a,b --skip c --opset 20 --rtol 1e-3 --no-verify"

    assert parse(*words.split(), "--allow-ops", str(tmp_path / "ops")) == Options(
        shape={"in:0": [1, 3], "s": []},
        skip=["a", "b", "c"],
        opset=20,
        rtol=1e-3,
        no_verify=True,
        allow_ops=["Add", "Mul", "Relu"],
    )
    assert parse() == Options()


def test_version():
    assert foldry("--version").stdout == f"foldry {version('foldry')}\n"


def test_passes_lists_every_rule(capsys):
    assert main(["passes"]) == 0
    assert {rule.name for rule in catalog()} <= set(capsys.readouterr().out.split())


def test_running_out_of_memory_has_the_exit_code_that_it_has_on_a_server(monkeypatch, capsys):
    monkeypatch.setattr(passes, "run", lambda _: bytes(2**60))
    assert main(["passes"]) == 4
    assert "could not allocate memory" in capsys.readouterr().err


def test_a_page_leaves_out_the_diff_of_a_result_that_is_too_long(tmp_path):
    text = ModelSummary(format="mlir", nodes=1)
    report = REPORT.model_copy(update={"before": text, "after": text})
    (model := tmp_path / "small.mlir").write_text("module {}")

    def save(path):
        path.write_text("x" * 2**22)
        return [path]

    write_report(page := tmp_path / "report.html", report, model, save)
    assert page.stat().st_size < 2**21


def test_a_name_cannot_steer_the_terminal():
    assert printable("é\x1b[2J\n") == r"é\x1b[2J\n"


def test_the_rule_reference_is_current(capsys):
    main(["passes", "--markdown"])
    assert capsys.readouterr().out == (Path(__file__).parents[2] / "docs/rules.md").read_text(
        "utf-8"
    )


def test_a_shape_to_set_may_have_names():
    assert parse("--set-shape", "x:batch, 3").set_shape == {"x": ["batch", 3]}
