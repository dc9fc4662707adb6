import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
LOCAL = ("file:", "data:", "blob:", "http://127.0.0.1:")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def new_profile(browser):
    """Opens a page in a browser of its own. Fails the test on a console error, an alert, or a request to elsewhere."""
    contexts, problems = [], []

    def opened(**options):
        contexts.append(context := browser.new_context(**options))
        context.on("console", lambda message: message.type == "error" and problems.append(message.text))
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        context.on("request", lambda sent: sent.url.startswith(LOCAL) or problems.append(sent.url))
        return context.new_page()

    yield opened
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture
def page(new_profile):
    return new_profile()


@pytest.fixture(params=["from disk", "over HTTP"])
def hosted(request, tmp_path):
    """Turns the address of a file under `tmp_path` into the one at which the test opens it."""
    if request.param == "from disk":
        yield str
        return
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield lambda url: url.replace(tmp_path.as_uri(), f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
