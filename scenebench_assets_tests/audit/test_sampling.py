import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenebench_assets.audit import AuditSettings, draw_sample
from scenebench_assets.audit.sampling import allocate
from scenebench_assets.audit.schemas import WINDOW_KEY, AuditSample
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.schema import validated

LENGTHS = {"big": [1032] * 9, "mid": [532, 10, 32, 532], "tiny": [37]}


def episodes_of(lengths):
    rows = [(name, at, length) for name, each in lengths.items() for at, length in enumerate(each)]
    return pd.DataFrame(rows, columns=["source", "episode_index", "length"])


def draw(lengths=LENGTHS, **given):
    given = {"sources": dict.fromkeys(lengths, "unused"), "sample_size": 245, "min_per_source": 20} | given
    return draw_sample(AuditSettings(**given), None if "windows" in given else episodes_of(lengths))


def keys(built):
    return set(built.frame[WINDOW_KEY].itertuples(index=False, name=None))


def test_the_minimum_comes_first_and_the_rest_go_by_size():
    built = draw(recheck_size=30)
    sample = validated(AuditSample, built.frame)
    assert sample.groupby("source").size().to_dict() == {"big": 200, "mid": 40, "tiny": 5}
    assert sample.groupby("source")["weight"].first().to_dict() == {"big": 45, "mid": 25, "tiny": 1}
    assert sample["window_id"].iloc[[0, -1]].tolist() == ["w00000", "w00244"]
    assert sorted(sample.loc[sample["is_recheck"], "review_rank"]) == list(range(1, 31))
    by_episode = sample.value_counts(["source", "episode_index"])
    assert (built.facts["n_episodes"], built.facts["most_from_one_episode"]) == (12, by_episode.max())


@given(st.lists(st.integers(0, 10**8), min_size=1, max_size=40), st.integers(0, 50_000), st.integers(1, 200))
def test_an_allocation_is_always_possible_and_complete(sizes, extra, minimum):
    total = minimum * len(sizes) + extra
    shares = allocate({f"{at:02d}": size for at, size in enumerate(sizes)}, total, minimum).values()
    assert sum(shares) == min(total, sum(sizes))
    assert all(min(size, minimum) <= share <= size for share, size in zip(shares, sizes, strict=True))


def test_a_large_sample_is_every_window_once():
    built = draw({"a": [70_032, 3, 0, 40]}, sample_size=100_000)
    assert keys(built) == {("a", 0, start) for start in range(70_000)} | {("a", 3, start) for start in range(8)}


def test_only_the_seed_changes_the_sample():
    settings = AuditSettings(sources=dict.fromkeys(reversed(LENGTHS), "unused"), sample_size=245, min_per_source=20)
    shuffled = draw_sample(settings, episodes_of(LENGTHS).sample(frac=1, random_state=1))
    pd.testing.assert_frame_equal(shuffled.frame, draw().frame)
    assert len(keys(draw()) & keys(draw(seed=1))) < 25


def test_new_data_displaces_few_windows():
    assert len(keys(draw()) & keys(draw(LENGTHS | {"big": [1032] * 9 + [132]}))) > 235


def test_windows_neighbours_and_rechecks_are_drawn_as_chance_would():
    drawn, rechecked = np.zeros((300, 40)), np.zeros(40)
    for seed in range(300):
        sample = draw({"a": [42, 62]}, sample_size=10, min_per_source=1, recheck_size=5, seed=seed).frame
        places = (10 * sample["episode_index"] + sample["start_frame"]).to_numpy()
        drawn[seed, places] = 1
        rechecked[places[sample["is_recheck"]]] += 1
    for counts, chance in ((drawn.sum(axis=0), 1 / 4), (rechecked, 1 / 8)):
        assert 15 < ((counts - 300 * chance) ** 2 / (300 * chance * (1 - chance))).sum() < 75
    assert (drawn[:, 1:] * drawn[:, :-1]).mean() == pytest.approx(10 * 9 / (40 * 39), abs=0.007)


def test_the_trainers_table_is_the_population_whatever_its_files_and_order(tmp_path):
    every = draw(sample_size=20_000).frame[WINDOW_KEY].sample(frac=1, random_state=0)
    every[:4000].to_parquet(tmp_path / "b.parquet")
    every[4000:].to_csv(tmp_path / "a.csv", index=False)
    built = draw(windows=tmp_path / "*")
    pd.testing.assert_frame_equal(built.frame, draw().frame)
    assert all(outcome.passed for outcome in built.outcomes)


def test_repeats_strangers_and_sources_with_no_window_are_reported(tmp_path):
    (tmp_path / "w.csv").write_text("source,episode_index,start_frame\nbig,0,1\nbig,0,1\nbig,0,-2\nother,0,0\n")
    built = draw(windows=tmp_path / "w.csv")
    assert keys(built) == {("big", 0, 1), ("big", 0, -2)}
    assert [outcome.rows["source"].tolist() for outcome in built.outcomes] == [["mid", "tiny"], ["big"], ["other"]]


def test_impossible_samples_are_explained():
    with pytest.raises(InputError, match="needs 45 windows"):
        draw(sample_size=30)
    with pytest.raises(InputError, match="no episode is longer than horizon"):
        draw({"a": [32]})
    assert AuditSettings(sources={"a": "a", "b": "b"}, sample_size=50).min_per_source == 25


def test_twenty_thousand_of_seventeen_million_is_quick_and_small():
    lengths = {f"s{number}": [332] * 1667 for number in range(34)}
    tracemalloc.start()
    start = time.process_time()
    built = draw(lengths, sample_size=20_000, min_per_source=100)
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(built.frame), built.facts["n_population"]) == (20_000, 17_003_400)
    assert seconds < 5 and peak < 500e6
