"""Real Chromium, for the tests and the benchmark."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NO_CHROMIUM = "Chromium is not installed. On Debian: sudo apt-get install chromium"


@contextmanager
def chromium():
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=CHROMIUM)) as browser,
    ):
        yield browser


def sign_in(page, url, key):
    page.request.post(f"{url}/sign-in", headers={"Authorization": f"Bearer {key}"})


def drop(page, target, *paths):
    """Drag files and folders from the disk, as a file manager would."""
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    data = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}
    event = {"x": box["x"] + 20, "y": box["y"] + 20, "data": data}
    session = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", event | {"type": kind})
    session.detach()


def download(page, control):
    with page.expect_download() as started:
        control.click()
    return started.value.path()
