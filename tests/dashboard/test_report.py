"""Parts of a report that only some models and hosts produce."""

import pytest
from playwright.sync_api import expect

import foldry
from foldry_app.dashboard.pages import report_page
from foldry_schemas.precision import LayerPrecision, Point, Precision
from foldry_schemas.report import Choice, Refusal


@pytest.fixture(scope="module")
def report(files):
    return foldry.optimize(files.model).report


def show(page, folder, report, **changes):
    file = folder / "report.html"
    file.write_text(report_page("model", report.model_copy(update=changes), None), "utf-8")
    page.goto(file.as_uri())


def test_a_choice_that_is_kept_without_a_gain_has_no_bar(page, tmp_path, report):
    choices = [
        Choice(rule="rule", region=region, chosen="variant", saved_ms=saved)
        for region, saved in (("level", -0.01), ("gains", 2))
    ]
    show(page, tmp_path, report, choices=choices)

    expect(page.get_by_text("2 kinds of region, and paid in 1.")).to_be_visible()
    expect(page.get_by_label("Time saved")).to_have_accessible_name("Time saved: rule · gains 2 ms")


def test_what_was_rolled_back_or_fell_back_to_the_cpu_is_named(page, tmp_path, report):
    after = report.timing.after.model_copy(update={"gpu_nodes": 7, "cpu_nodes": {"If": ["a", "b"]}})
    timing = report.timing.model_copy(update={"after": after})
    refusal = Refusal(rule="fuse.gelu", reason="y differs", at=["y"])
    show(page, tmp_path, report, timing=timing, rolled_back=[refusal])

    expect(page.get_by_role("status")).to_contain_text("7 ran on the GPU. On the CPU: If (2).")
    expect(page.get_by_role("group", name="Rolled back")).to_contain_text("y differs")


def test_a_search_for_lower_precision_is_plotted_with_the_layers_left(page, tmp_path, report):
    points = [
        Point(layers=n, speedup=1 + n, error=n / 20, expected_error=n / 10, within_budget=n < 2)
        for n in range(3)
    ]
    points[1].chosen = True
    layers = [LayerPrecision(at="head", operator="Gemm", reason="too much error")]
    precision = Precision(calibration_samples=4, judging_samples=4, points=points, layers=layers)
    options = report.options.model_copy(update={"max_error": 0.1})
    show(page, tmp_path, report, precision=precision, options=options)

    expect(page.get_by_role("img", name="2.00× at an error of 0.05")).to_contain_text("chosen")
    expect(page.get_by_role("row", name="head")).to_contain_text("too much error")
