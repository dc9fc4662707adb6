import os
import sys
import threading
import time

import pytest

from scenebench_assets.core.compute import ComputeSettings
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.work import WorkContext


@pytest.mark.parametrize("gil_s", [0, 60])
def test_results_keep_their_order(gil_s):
    def later_items_first(item):
        time.sleep((5 - item) / 200)
        return item

    work = WorkContext(compute=ComputeSettings(workers=2))
    assert list(work.map(later_items_first, range(5), "waiting", gil_s=gil_s)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("gil_s", [0.1, 60])
def test_only_long_work_starts_processes_and_threads_can_be_refused(gil_s):
    def place(item):
        time.sleep(0.01)
        return os.getpid(), threading.get_ident()

    work = WorkContext(compute=ComputeSettings(workers=2))
    places = set(work.map(place, range(8), "looking", gil_s=gil_s, threads=False))
    assert len(pids := {pid for pid, _ in places}) == len(places)
    assert (os.getpid() in pids) == (gil_s < 1)


def test_only_a_few_results_are_held_at_once():
    started = []
    results = WorkContext(compute=ComputeSettings(workers=2)).map(started.append, range(1000), "counting")
    next(results)
    results.close()
    assert 1 <= len(started) <= 8


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="`cluster` extra"):
        list(WorkContext(compute=ComputeSettings(scheduler="tcp://127.0.0.1:8786")).map(abs, [1], "counting"))
