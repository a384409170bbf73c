"""The dashboard in a real browser, as a user goes through it."""

import json
import re
import shutil
import zipfile

import onnx
import pytest
from playwright.sync_api import expect

from foldry_app.dashboard.pages import STATIC
from tests.dashboard.actions import choose, downloaded, drop, press, run_shown_command
from tests.models import assert_is_optimized_layer
from tests.service import foldry, serve

EXAMPLES = json.loads((STATIC / "examples/index.json").read_text())
MARKUP = "<img src=x onerror=alert(1)>"
NAMED_IN_MARKUP = f"""<ir_version: 10, opset_import: ["" : 20]>
g (float[2] x) => (float[2] "</script>{MARKUP}") {{
    zero = Constant <value_float = 0.0> ()
    "</script>{MARKUP}" = Max (x, zero)
}}"""


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_from_a_model_to_its_download_its_graph_and_a_comparison(page, server, files):
    page.goto(server.url)
    choose(page, files.model, *files.samples)
    press(page, "Optimize")

    expect(page.locator(".verdict")).to_contain_text("2 given")
    expect(page.locator(".verdict")).to_contain_text("3 → 1 nodes")
    expect(page.get_by_role("img", name="median").locator("circle").nth(10)).to_be_attached()
    expect(page.get_by_role("img", name="Time by operator").locator("svg")).to_be_visible()
    expect(page.locator(".drawings .before").get_by_role("img", name="Identity")).to_be_visible()
    assert_is_optimized_layer(downloaded(page, "Download").read_bytes())

    page.get_by_role("link", name="Open in Netron").click()
    graph = page.frame_locator("iframe").locator("#canvas")
    expect(graph).to_contain_text("MatMul")
    expect(graph).not_to_contain_text("Identity")
    page.get_by_role("link", name="Original").click()
    expect(graph).to_contain_text("Identity")

    page.get_by_role("link", name="Back to the report").click()
    page.get_by_role("link", name="Change options").click()
    expect(page.locator(".files li")).to_have_count(3)
    page.get_by_label("Target").select_option("onnxruntime")
    press(page, "Optimize")
    expect(page.locator(".verdict")).to_be_visible()
    page.get_by_role("link", name="compare jobs on this model").click()
    for row in (0, 1):
        page.get_by_role("checkbox").nth(row).check()
    press(page, "Compare")
    expect(page.get_by_role("row", name="target")).to_contain_text('"onnxruntime""onnx"')


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example["file"])
def test_each_example_is_rewritten_and_fits_a_phone(page, server, example):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(server.url)
    assert fits_the_screen(page)
    press(page, example["shows"])

    expect(page.locator(".check .badge")).to_have_text("verified")
    expect(page.locator(".rules details").first).to_be_visible()
    if not example["file"].endswith((".onnx", ".tflite")):
        expect(page.locator(".diff del").first).to_be_visible()
        expect(page.locator(".diff ins").first).to_be_visible()
    assert fits_the_screen(page)


def test_pasted_text_goes_in_by_keyboard_and_its_names_stay_text(page, server):
    page.goto(server.url)
    expect(page.get_by_label("Target")).to_be_visible()

    def tab_to(text):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.innerText").strip() == text:
                return page.keyboard.press("Enter")
        raise AssertionError(f"The keyboard does not reach {text!r}")

    tab_to("Or paste IR")
    expect(page.get_by_label("IR as text")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.insert_text(NAMED_IN_MARKUP)
    tab_to("Optimize")

    expect(page.locator(".places").first).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)


def test_an_original_that_is_too_long_gets_no_diff(page, server):
    text = (STATIC / "examples/conv.onnxtxt").read_bytes() + b"\n" * 2**21
    job = server.job(server.submit(("long.onnxtxt", text)))
    assert job["artifact"]["size_bytes"] < 2**21

    page.goto(f"{server.url}/#/jobs/{job['id']}", wait_until="networkidle")

    expect(page.locator(".verdict")).to_be_visible()
    assert not page.get_by_role("heading", name="Changes").count()


def test_a_pasted_original_opens_in_netron(page, server):
    page.goto(server.url)
    page.get_by_text("Or paste IR").click()
    page.get_by_label("IR as text").fill((STATIC / "examples/rounding.mlir").read_text())
    page.get_by_label("No benchmark").check()
    press(page, "Optimize")
    page.get_by_role("link", name="Open in Netron").click()
    page.get_by_role("link", name="Original").click()

    expect(page.frame_locator("iframe").locator("#canvas")).to_contain_text("round")


@pytest.mark.parametrize("way", ["Command line", "curl"])
def test_the_commands_that_it_shows_work(page, server, files, tmp_path, way):
    model = shutil.copy(files.model, tmp_path / """-it's; a, "$model".onnx""")
    page.goto(server.url)
    choose(page, model, shutil.copy(files.samples[0], tmp_path))
    page.get_by_label("Shape", exact=True).fill("x:1,32")
    page.get_by_label("No benchmark").check()
    expect(page.get_by_role("group", name=way)).to_contain_text("benchmark")

    run_shown_command(page, way, tmp_path)

    assert_is_optimized_layer(model.with_suffix(".optimized.onnx"))


def test_a_dropped_folder_keeps_each_model_with_its_data(page, server, files, tmp_path):
    for name in ("a", "b"):
        (folder := tmp_path / "models" / name / "weights").mkdir(parents=True)
        model, where = onnx.load(files.model), folder.parent / "net.onnx"
        onnx.save(model, where, save_as_external_data=True, location="weights/all.bin")
    (tmp_path / "models/export.py").write_text("import torch")
    page.goto(server.url)
    page.get_by_label("No benchmark").check()

    drop(page, tmp_path / "models")

    expect(page.get_by_label("Role of models/export.py")).to_have_value("unused")
    run_shown_command(page, "curl", tmp_path)
    assert zipfile.is_zipfile(tmp_path / "models/b/net.optimized.onnx.zip")
    press(page, "Optimize 2 models")
    expect(page.get_by_text("2 succeeded")).to_be_visible()


def test_a_file_that_is_gone_is_not_blamed_on_the_server(page, server, files, tmp_path):
    page.goto(server.url)
    choose(page, model := shutil.copy(files.model, tmp_path / "gone.onnx"))
    expect(page.locator(".files")).to_contain_text("B")
    model.unlink()
    press(page, "Optimize")

    expect(page.get_by_role("alert")).to_contain_text("gone.onnx cannot be read")


def test_several_files_are_a_batch_in_which_a_bad_one_says_why(page, server, files, tmp_path):
    (bad := tmp_path / f"{MARKUP}.onnx").write_text("no model")
    page.goto(server.url)
    choose(page, files.model, bad)
    press(page, "Optimize 2 models")

    assert "layer/report.json" in zipfile.ZipFile(downloaded(page, "Download all")).namelist()
    page.get_by_label("Status").select_option("failed")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("alert")).to_contain_text("The model cannot be read")
    expect(page.locator("main img")).to_have_count(0)


def test_a_key_empty_lists_paging_cancelling_and_a_server_that_goes_away(page, tmp_path, files):
    key = "k" * 24
    with serve(tmp_path, "--no-worker", FOLDRY_API_KEYS=key) as server:
        server.http.headers["Authorization"] = f"Bearer {key}"
        page.goto(f"{server.url}/#/jobs")
        for typed, answer in (("wrong", "does not know that key"), (key, "No jobs yet")):
            page.get_by_label("API key").fill(typed)
            press(page, "Continue")
            expect(page.get_by_text(answer)).to_be_visible()

        for number in range(26):
            server.submit((f"m{number}.onnx", files.model.read_bytes()))
        expect(page.get_by_text("25 of 26")).to_be_visible()
        page.get_by_role("link", name="Older").click()
        press(page, "Cancel m0.onnx")
        expect(page.get_by_role("row", name="m0.onnx")).to_contain_text("cancelled")
        press(page, "Rerun m0.onnx")
        expect(page.get_by_text("This job cannot start yet")).to_be_visible()
        press(page, "Cancel")
        expect(page.get_by_role("status")).to_contain_text("Rerun starts it anew")
        page.get_by_role("link", name="Workers").click()
        expect(page.locator(".tiles")).to_contain_text(re.compile(r"cpu\s*25 waiting"))

    expect(page.get_by_role("alert")).to_contain_text("keeps trying")


def test_a_report_as_a_page_needs_nothing_but_itself(page, tmp_path):
    (model := tmp_path / "model.onnxtxt").write_text(NAMED_IN_MARKUP)
    report = tmp_path / "report.html"
    foldry("optimize", model, "-o", tmp_path / "out.onnxtxt", "--report", report)
    loaded, backgrounds = [], set()
    page.on("request", lambda request: loaded.append(request.url))

    page.goto(report.as_uri())

    expect(page.locator(".check .badge")).to_have_text("verified")
    expect(page.get_by_role("img", name="median").locator("svg")).to_be_visible()
    expect(page.locator(".diff ins", has_text="Relu")).to_contain_text(MARKUP)
    assert [url for url in loaded if not url.startswith("data:")] == [report.as_uri()]
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.documentElement).backgroundColor"))
    assert len(backgrounds) == 2
