"""What a user does on a page."""

import subprocess

from tests.service import FOLDRY, environment


def press(page, name):
    page.get_by_role("button", name=name).click()


def choose(page, *paths):
    page.locator("input[type=file]").set_input_files(paths)


def drop(page, *paths):
    """As from a file manager, into the page's corner."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 5, "y": 5, "data": data})


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name)
    return download.value.path()


def run_shown_command(page, way, folder):
    command = page.get_by_role("group", name=way).inner_text()
    settings = environment(PATH=f"{FOLDRY.parent}:/usr/bin:/bin", no_proxy="*")
    subprocess.run(["bash", "-c", command], cwd=folder, env=settings, check=True)
