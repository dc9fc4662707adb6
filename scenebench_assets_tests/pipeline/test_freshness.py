"""A table is current exactly when a run would not build it again, and then it equals a build from nothing."""

import json
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import replace

import pandas as pd
import pytest

from scenebench_assets.config import load_project
from scenebench_assets.core.errors import ServiceError
from scenebench_assets.core.work import Progress
from scenebench_assets.execution.tables import lane as execution
from scenebench_assets.pipeline.build import build_tables
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets_tests.small_project import EXEC, VISIBILITY
from scenebench_assets_tests.test_commands import invoke


def states(small):
    freshness = Freshness(load_project(small.root))
    return {name: freshness.status(name).state for name in freshness.project.tables}


def not_current(small):
    return {name for name, state in states(small).items() if state != "current"}


def build(small):
    return build_tables(load_project(small.root))


class Killed(BaseException):
    pass


class KilledAt(Progress):
    """Ends a run between two of its tables."""

    def __init__(self, n_tables):
        self.left = n_tables

    @contextmanager
    def step(self, name):
        self.left -= 1
        if self.left < 0:
            raise Killed
        yield


class User:
    """Does to a project what people do. Each method but `act` is one thing."""

    def __init__(self, small, seed):
        self.small, self.chance, self.kept = small, random.Random(seed), {}
        small.write("predictions.csv", 'query_id,cell,targets\nq0,planned,"[[1, 2]]"\n')
        small.drop(seen=3)

    def act(self):
        action = self.chance.choice([name for name in vars(User) if name[0] != "_" and name != "act"])
        getattr(self, action)()
        return action

    def _input(self):
        names = ["results.csv", "scores.csv", "labels/visibility/official.csv", "episodes/house/e1/traj.h5"]
        path = self.small.root / self.chance.choice(names)
        if path.exists():
            self.kept.setdefault(path, path.read_bytes())
        return path

    def edit_results(self):
        self.small.results(self.chance.randrange(3))

    def edit_pixels(self):
        self.small.pixels(2, self.chance.choice([0, 100]))

    def edit_labels(self):
        self.small.drop(self.chance.choice([2, 3]))

    def edit_settings(self):
        planned = self.chance.choice(["", "paired = false\n", 'predictions = "predictions.csv"\n'])
        seen = self.chance.choice(["", "sensitivity_px = 7\n", "threshold_px = 200\n", 'baseline = "memory"\n'])
        self.small.write("scenebench.toml", EXEC + planned + VISIBILITY + seen)

    def spoil(self):
        self.small.write_earlier(self._input(), "query_id,seen,success\nq0,perhaps,perhaps\n")

    def delete(self):
        self._input().unlink(missing_ok=True)

    def rename(self):
        if (path := self._input()).exists():
            path.rename(path.with_stem("other"))

    def restore(self):
        for path, content in self.kept.items():
            path.with_stem("other").unlink(missing_ok=True)
            self.small.write_earlier(path, content)

    def lose_output(self):
        if paths := sorted([*self.small.out.glob("plans/*.json"), *self.small.out.glob("tables/[ep]*.parquet")]):
            self.chance.choice(paths).unlink()

    def kill_a_run(self):
        with suppress(Killed):
            build_tables(load_project(self.small.root), KilledAt(self.chance.randrange(1, 9)))


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_done_to_a_project(small, tmp_path, seed):
    user, history, seen = User(small, seed), [], set()
    build(small)
    for turn in range(8):
        history += [user.act() for _ in range(3)]
        project = load_project(small.root)
        before = Freshness(project)
        status = {name: (before.own(name), before.status(name), before.upstream(name)) for name in project.tables}

        copy = shutil.copytree(small.root, tmp_path / str(turn) / small.root.name, ignore=shutil.ignore_patterns("out"))
        from_nothing = build_tables(load_project(copy))
        for name in project.tables:
            if status[name][1].is_current:
                pd.testing.assert_frame_equal(
                    project.store.read(name), from_nothing[name].published[0], check_dtype=False
                )
                assert before.stored(name).facts == json.loads(json.dumps(from_nothing[name].published[1].facts))

        attempts, after = build_tables(project), Freshness(project)
        for name, (own, whole, upstream) in status.items():
            seen.add(whole.state)
            if whole.is_current:
                assert attempts[name].reused, (name, history)
            elif name in attempts and upstream == after.upstream(name):
                assert attempts[name].reused == own.is_current, (name, history)
                assert own.state != "failed" or not attempts[name].published, (name, history)
            could_be_built = name in from_nothing and bool(from_nothing[name].published)
            assert after.status(name).is_current == could_be_built, (name, history)
    assert seen == {"current", "stale", "failed"}


def test_an_input_that_is_broken_and_then_restored_leaves_its_table_current(small):
    build(small)
    small.write("results.csv", "query_id,cell,success\nq1,a,maybe\n")
    assert states(small)["exec_scores"] == "stale"
    build(small)
    assert [states(small)[name] for name in ("exec_scores", "exec_pairs")] == ["failed", "stale"]
    small.results(successes=3)
    assert not not_current(small)


def test_a_setting_puts_out_of_date_only_the_tables_that_read_it_and_the_paper_names_todays(small):
    small.run()
    small.write("scenebench.toml", EXEC + VISIBILITY + "sensitivity_px = 7\n")
    assert not_current(small) == {"visibility_breakdowns"}
    small.run()
    assert b"sensitivity_px = 7" in small.paper()["visibility_gain.tex"]


def test_a_table_cannot_read_a_setting_that_it_has_not_declared(small, monkeypatch):
    monkeypatch.setitem(execution.tables, "exec_pairs", replace(execution.tables["exec_pairs"], settings=()))
    assert "no attribute 'paired'" in build(small)["exec_pairs"].checks[0].message


def test_a_fault_of_a_server_is_no_refusal(small, monkeypatch):
    def down(step, exec_scores):
        raise ServiceError("the server is down")

    monkeypatch.setitem(execution.tables, "exec_pairs", replace(execution.tables["exec_pairs"], build=down))
    build(small)
    assert Freshness(load_project(small.root)).status("exec_pairs").cause.endswith("the server is down")
    assert states(small)["exec_pairs"] == "stale"


def test_status_gives_each_tables_state_and_cause(small):
    small.write("scenebench.toml", EXEC)
    assert invoke("status", small.root).exit_code == 1
    build(small)
    assert invoke("status", small.root).exit_code == 0
    small.results(successes=1)
    said = invoke("status", small.root, "--json")
    assert (said.exit_code, json.loads(said.stdout)[:2]) == (
        1,
        [
            {"table": "exec_scores", "state": "stale", "cause": "results.csv has changed"},
            {"table": "exec_summary", "state": "stale", "cause": "exec_scores is out of date"},
        ],
    )


def test_sql_warns_of_the_tables_that_a_query_names_and_no_others(small):
    build(small)
    small.results(successes=1)
    assert "exec_pairs is out of date" in invoke("sql", small.root, 'select count(*) from "EXEC_PAIRS"').stderr
    query = "select count(*) as exec_pairs_n from tracked_pixels -- unlike exec_scores"
    assert invoke("sql", small.root, query).stderr == ""


def test_tables_are_built_and_judged_without_dagster(small):
    program = """
import sys
from scenebench_assets.config import load_project
from scenebench_assets.pipeline.build import build_tables
assert all(attempt.published for attempt in build_tables(load_project(sys.argv[1])).values())
assert "dagster" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, small.root], check=True)
    assert not not_current(small)
