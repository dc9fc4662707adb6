"""`scenebench ui` for real: its daemon, its sensor and its page in a browser."""

import re
import select
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import psutil
import pytest
from filelock import FileLock
from playwright.sync_api import sync_playwright
from tenacity import retry, stop_after_delay, wait_fixed

from scenebench_assets_tests.small_project import COMMAND, EXEC, SEEN_BY_PIXELS, VISIBILITY

pytestmark = pytest.mark.slow
IDLE = "Every table is current."


@retry(stop=stop_after_delay(120), wait=wait_fixed(0.2), reraise=True)
def eventually(condition):
    assert condition()


def ask(url, query):
    (answer,) = httpx.post(f"{url}/graphql", json={"query": query}, timeout=60).json()["data"].values()
    return answer


def runs(url):
    """The latest first."""
    return ask(url, "{runsOrError {... on Runs {results {id status}}}}")["results"]


def run_statuses(url):
    return [run["status"] for run in runs(url)]


def assets(url):
    """Whether Dagster shows each table as in sync."""
    nodes = ask(url, "{assetNodes {assetKey {path} staleStatus isMaterializable}}")
    return {node["assetKey"]["path"][0]: node["staleStatus"] == "FRESH" for node in nodes if node["isMaterializable"]}


def unsynced(url):
    return {name for name, is_synced in assets(url).items() if not is_synced}


def sensor_says(url):
    query = """{repositoriesOrError {... on RepositoryConnection {nodes {sensors {
        sensorState {status ticks(limit: 2) {skipReason}}
    }}}}}"""
    state = ask(url, query)["nodes"][0]["sensors"][0]["sensorState"]
    assert state["status"] == "RUNNING"
    return next((tick["skipReason"] for tick in state["ticks"] if tick["skipReason"]), "")


def settled(small, url):
    return set(run_statuses(url)) <= {"SUCCESS", "FAILURE", "CANCELED"} and not small.marked_behind()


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
        if process.poll() is None:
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

        before, text = len(run_statuses(url)), small.label_text(seen=5)
        with labels.open("w") as file:
            print(text[:30], end="", file=file, flush=True)
            time.sleep(7)
            assert len(run_statuses(url)) == before
            file.write(text[30:])
        shows(5)
        assert len(run_statuses(url)) == before + 1

        with FileLock(small.out / "state/visibility_gain.lock"):
            small.drop(seen=3)
            eventually(lambda: small.n_seen() == 3)
            small.drop(seen=7)
        shows(7)
        assert "FAILURE" not in run_statuses(url), "labels that are saved again during a run fail nothing"

        small.drop(text=small.label_text(seen=1).replace("seen", "judged"))
        eventually(lambda: run_statuses(url)[0] == "FAILURE")
        assert small.n_seen() == 7
        assert "judged" in (small.out / "checks.json").read_text()
        small.write("scenebench.toml", EXEC + VISIBILITY + '[visibility.columns]\nseen = "judged"\n')
        shows(1)

        labels.unlink()
        shows(SEEN_BY_PIXELS)
        sockets = [link for child in process.children(recursive=True) for link in child.net_connections()]
        assert {link.laddr.ip for link in sockets if link.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert small.versions()["tracked_pixels"] == upstream


def test_the_ui_follows_files_and_settings_by_itself(small):
    small.run()
    with ui(small.root) as (url, _):
        eventually(lambda: sensor_says(url) == IDLE)
        assert unsynced(url) == set()
        small.results(successes=5)
        small.pixels(7, 999)
        eventually(lambda: small.table("exec_summary")["n_success"].item() == 5 and settled(small, url))
        eventually(lambda: unsynced(url) == {"tracked_pixels"} and b"tracked_pixels" in small.paper()["STALE.txt"])
        assert small.n_seen() == SEEN_BY_PIXELS
        small.drop(seen=6)
        eventually(lambda: rb"\sbVisibilityNSeen}{6}" in small.paper()["numbers.tex"] and settled(small, url))
        assert b"n: 6 seen" in small.paper()["visibility_ablation.tex"] and "STALE.txt" in small.paper()
        small.pixels(7, 0)
        eventually(lambda: unsynced(url) == set() and "STALE.txt" not in small.paper() and settled(small, url))

        small.write("scenebench.toml", EXEC + "paierd = true\n" + VISIBILITY)
        small.drop(seen=2)
        reload = 'mutation {reloadRepositoryLocation(repositoryLocationName: "scenebench") {__typename}}'
        assert ask(url, reload)["__typename"] == "WorkspaceLocationEntry" and "exec_summary" in assets(url)
        eventually(lambda: sensor_says(url).startswith("scenebench.toml: exec: there is no setting `paierd`"))

        small.write("predictions.csv", 'query_id,cell,targets\nq0,planned,"[[1, 2]]"\n')
        small.write("scenebench.toml", EXEC + 'predictions = "predictions.csv"\n' + VISIBILITY)
        eventually(lambda: assets(url).get("plans") and small.n_seen() == 2 and settled(small, url))
        small.write("scenebench.toml", VISIBILITY)
        eventually(lambda: "plans" not in assets(url) and "exec_summary.tex" not in small.paper())
        assert "plans" in small.versions() and set(run_statuses(url)) <= {"SUCCESS", "STARTED"}


def test_a_drop_outlives_a_cancel_and_a_ctrl_c(small):
    """The test holds a table's lock, so that each run is stopped with some of its tables built."""
    small.run()
    with FileLock(small.out / "state/visibility_gain.lock"), ui(small.root) as (url, process):
        small.drop(seen=2)
        eventually(lambda: small.n_seen() == 2)
        ask(url, f'mutation {{terminateRun(runId: "{runs(url)[0]["id"]}") {{__typename}}}}')
        eventually(lambda: "CANCELED" in run_statuses(url))
        assert small.marked_behind() == {"paper", "report", "checks.json", "checks.xml"}
        eventually(lambda: run_statuses(url)[:2] == ["STARTED", "CANCELED"])
        children = process.children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(90) == 0
        eventually(lambda: not [child for child in children if child.is_running() and child.status() != "zombie"])
    with ui(small.root) as (url, _):
        eventually(lambda: sensor_says(url) == IDLE and not small.marked_behind())
    assert small.table("visibility_gain")["n_seen"].item() == 2


def test_the_ui_stops_with_one_message_when_its_history_is_deleted(small):
    with ui(small.root) as (_, process):
        (small.out / "dagster").rename(small.root / "gone")
        assert process.wait(90) == 2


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
def test_materialize_all_in_a_browser_is_one_run_and_a_bad_row_is_one_failed_check(small):
    small.drop(seen=2)
    with ui(small.root) as (url, _), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        materialize_all(browser.new_page(), url)
        eventually(lambda: run_statuses(url) == ["SUCCESS"] and sensor_says(url) == IDLE)
        assert small.n_seen() == 2 and unsynced(url) == set()

        small.drop(text="query_id,seen\nq0,perhaps\n")
        eventually(lambda: run_statuses(url) == ["FAILURE", "SUCCESS"])
        query = """{assetNodeOrError(assetKey: {path: ["visibility_labels"]}) {... on AssetNode {
            assetChecksOrError {... on AssetChecks {checks {
                name blocking last: executionForLatestMaterialization {evaluation {success description}}
            }}}
        }}}"""
        checks = ask(url, query)["assetChecksOrError"]["checks"]
    assert all("official.csv, row 2" in check["last"]["evaluation"]["description"] for check in checks)
    assert [check["name"] for check in checks if not check["last"]["evaluation"]["success"]] == ["schema"]
    assert [check["name"] for check in checks if check["blocking"]] == ["schema"]
    assert (small.out / "report/index.html").exists()
