"""`scenebench ui` for real: its daemon, its sensor and its page in a browser."""

import re
import select
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import psutil
import pytest
from playwright.sync_api import sync_playwright
from tenacity import retry, stop_after_delay, wait_fixed

from scenebench_assets_tests.small_project import COMMAND, SEEN_BY_PIXELS

pytestmark = pytest.mark.slow


@retry(stop=stop_after_delay(120), wait=wait_fixed(0.2), reraise=True)
def eventually(condition):
    assert condition()


def run_statuses(url):
    reply = httpx.post(f"{url}/graphql", json={"query": "{runsOrError {... on Runs {results {status}}}}"})
    return [run["status"] for run in reply.json()["data"]["runsOrError"]["results"]]


@contextmanager
def serving(*command, **options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = psutil.Popen([*command, "--port", str(port)], stdin=subprocess.DEVNULL, **options)
    url = f"http://127.0.0.1:{port}"
    try:
        eventually(lambda: run_statuses(url) is not None)
        yield url, process
    finally:
        process.terminate()
        process.wait(90)


def ui(folder):
    """Started with SIGINT ignored, as a script's background job is: it must still stop when told to."""
    return serving("sh", "-c", 'trap "" INT; exec "$@"', "sh", COMMAND, "ui", folder)


def test_the_label_swap_with_a_live_daemon(small):
    small.run()
    upstream, labels = small.versions()["tracked_pixels"], small.drop(seen=2)
    with ui(small.root) as (url, process):

        def shows(seen):
            eventually(lambda: small.n_seen() == seen and set(run_statuses(url)) <= {"SUCCESS", "FAILURE"})

        shows(2)
        for seen in (6, 2):
            small.drop(seen)
            shows(seen)

        runs, text = len(run_statuses(url)), small.label_text(seen=5)
        with labels.open("w") as file:
            print(text[:30], end="", file=file, flush=True)
            time.sleep(7)
            assert len(run_statuses(url)) == runs
            file.write(text[30:])
        shows(5)
        assert len(run_statuses(url)) == runs + 1

        small.drop(text="query_id,seen\nq0,perhaps\n")
        eventually(lambda: run_statuses(url)[0] == "FAILURE")
        assert small.n_seen() == 5
        assert "perhaps" in (small.out / "checks.json").read_text()

        labels.unlink()
        shows(SEEN_BY_PIXELS)
        sockets = [link for child in process.children(recursive=True) for link in child.net_connections()]
        assert {link.laddr.ip for link in sockets if link.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert small.versions()["tracked_pixels"] == upstream


def test_dagster_neither_records_usage_nor_uploads_records_that_it_finds(small, monkeypatch):
    small.run("exec_summary")
    records = small.write("out/dagster/logs/event.log", "{}\n")
    with socket.create_server(("127.0.0.1", 0)) as collector:
        monkeypatch.setenv("DAGSTER_TELEMETRY_URL", f"http://127.0.0.1:{collector.getsockname()[1]}")
        monkeypatch.delenv("DAGSTER_DISABLE_TELEMETRY")
        with ui(small.root) as (url, _):
            assert re.search(r"telemetryEnabled\W+false", httpx.get(url).text)
        assert not select.select([collector], [], [], 0)[0]
    assert records.read_text() == "{}\n"


def materialize_all(page, url):
    """Anything that the page asks of another host is dropped."""
    page.route(lambda address: not address.startswith(url), lambda route: route.abort())
    page.goto(f"{url}/asset-groups")
    with page.expect_response(lambda reply: "mutation Launch" in (reply.request.post_data or ""), timeout=120_000):
        page.get_by_role("button", name="Materialize all").click(timeout=90_000)


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_materialize_all_in_a_browser(small):
    with ui(small.root) as (url, _), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        materialize_all(browser.new_page(), url)
        eventually(lambda: run_statuses(url) == ["SUCCESS"])
    assert small.n_seen() == SEEN_BY_PIXELS
    assert (small.out / "report/index.html").exists()
