import tomllib

import pytest
from typer.testing import CliRunner

from scenebench_assets.cli import app
from scenebench_assets.config import load_project
from scenebench_assets.execution.scores import scored
from scenebench_assets_tests.execution.helpers import counts, eval_info, write


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def initialized(root, by="cell"):
    assert invoke("init", root).exit_code == 0
    section = tomllib.loads((root / "scenebench.toml").read_text())["exec"]
    return section, counts(scored(load_project(root).config.exec, None, root), by)


@pytest.mark.parametrize(
    "layout", ["runs/{cell}/{suite}/seed{training_seed}", "eval [1]/{suite}/{cell}_seed{training_seed}"]
)
def test_init_finds_the_policy_suite_and_seed_in_a_tree(tmp_path, layout):
    for cell in ("smolvla", "pi0"):
        for suite in ("libero_goal", "libero_10"):
            for seed in (1, 2):
                folder = layout.format(cell=cell, suite=suite, training_seed=seed)
                write(tmp_path, f"{folder}/eval_info.json", eval_info([[1, seed == 1, cell == "pi0"]], "per_episode"))
                write(tmp_path, f"{folder}/config.json", {"steps": 10})
    section, found = initialized(tmp_path)
    assert (section["results"], section["strata"]) == (f"{layout}/eval_info.json", ["suite"])
    assert found == {"pi0": (10, 12), "smolvla": (6, 12)}
    assert "{cell} is pi0, smolvla" in (tmp_path / "scenebench.toml").read_text()


def test_init_reads_a_typed_sheet_and_shows_its_words(tmp_path):
    write(
        tmp_path,
        "trials.csv",
        'Policy,Task,Setting,Result\nours,pour,real,S\n"a""b",pour,real,F\nours,lift,sim,timeout\n',
    )
    write(tmp_path, "notes.csv", "day,what\nMonday,calibrated\n")
    section, found = initialized(tmp_path, ["track", "cell"])
    assert section["values"]["success"] == {"yes": ["S"], "no": ["timeout"]} and section["reference_track"] == "real"
    assert found == {("real", "ours"): (1, 1), ("real", 'a"b'): (0, 1), ("sim", "ours"): (0, 1)}


def test_init_reads_robotwins_tree(tmp_path):
    for at, (task, policy) in enumerate([("lift", "ACT"), ("lift", "X"), ("pour", "ACT"), ("pour", "X")]):
        write(tmp_path, f"eval_result/{task}/{policy}/clean/0/2026-01-0{at}/_result.txt", f"Timestamp: 1\n\n0.{at}5")
    section, found = initialized(tmp_path)
    assert section["results"] == "eval_result/{task}/{cell}/clean/0/*/_result.txt"
    assert found == {"ACT": (30, 200), "X": (50, 200)}


def test_init_reads_a_wide_sheet(tmp_path):
    write(tmp_path, "w.csv", "trial,baseline_success,ours_success\n1,0,1\n2,1,1\n")
    assert initialized(tmp_path)[1] == {"baseline": (1, 2), "ours": (2, 2)}


def test_init_pairs_numbered_episodes_of_each_task(tmp_path):
    for name in ("a", "b"):
        write(tmp_path, f"{name}_results.csv", "task,episode,is_success\nx,0,1\nx,1,0\ny,0,1\ny,1,1\n")
    section, found = initialized(tmp_path)
    assert (section["results"], section["columns"]["query_id"]) == ("{cell}_results.csv", ["task", "episode"])
    assert found == {"a": (3, 4), "b": (3, 4)}


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["A_real", "A_sim", "B_real", "B_sim"], "{cell}_{track}.csv"),
        (["pour/mine", "pour/theirs", "stack/mine", "stack/theirs"], "{suite}/{cell}.csv"),
        (["act/checkpoints/last/r", "dp/checkpoints/last/r"], "{cell}/checkpoints/last/r.csv"),
        (["a_seed1", "a_seed1_again"], "a_{cell}.csv"),
    ],
)
def test_init_guesses_what_each_part_of_a_path_is(tmp_path, names, pattern):
    for name in names:
        write(tmp_path, f"{name}.csv", "success\n1\n")
    assert initialized(tmp_path)[0]["results"] == pattern


def test_init_keeps_a_policys_checkpoints_apart(tmp_path):
    write(tmp_path, "t.csv", "policy,checkpoint,success\nact,5k,0\nact,9k,1\ndp,5k,1\n")
    assert list(initialized(tmp_path)[1]) == ["act/5k", "act/9k", "dp/5k"]


def test_compare_reads_a_published_table(tmp_path):
    path = write(tmp_path, "t.csv", "Table 2\n\nMethod;Spatial;Goal;Avg.\nDP;78,2;68,4;73,3\nOcto;78,8;84,6;81,7\n")
    assert "Octo succeeds on 817 of 1,000" in invoke("compare", path, "--n-trials", 500).stdout


def test_init_invents_no_denominator(tmp_path):
    write(tmp_path, "rates.csv", "method,success_rate\nours,0.8\nbase,0.6\n")
    assert "does not run yet: rates.csv, row 2: 0.8 is of how many trials" in invoke("init", tmp_path).stdout


def test_compare_prints_the_rates_and_the_verdict_and_writes_nothing(tmp_path):
    files = [
        write(tmp_path, f"{name}/eval_info.json", eval_info([[1] * wins + [0] * (30 - wins)]))
        for name, wins in (("old", 12), ("new/best", 27))
    ]
    before = sorted(tmp_path.rglob("*"))
    result = invoke("compare", *files)
    said = " ".join(result.stdout.split())
    assert result.exit_code == 0 and "new/best succeeds on 27 of 30 queries, 90.0% [74.4, 96.5], the best of 2" in said
    assert "McNemar" in said and "Fisher" in invoke("compare", *files, "--unpaired").stdout
    assert sorted(tmp_path.rglob("*")) == before


def test_compare_takes_rates_with_their_trials(tmp_path):
    path = write(tmp_path, "rates.csv", "method,success_rate\nours,80%\nbase,60%\n")
    assert "ours succeeds on 16 of 20" in " ".join(invoke("compare", path, "--n-trials", 20).stdout.split())
    assert "--n-trials" in invoke("compare", path).stderr


@pytest.mark.parametrize(
    ("text", "message"), [(None, "no such file"), ("a,b\n1,2\n", "no column seems"), ("", "no column seems")]
)
def test_compare_says_what_is_wrong(tmp_path, text, message):
    result = invoke("compare", tmp_path / "x.csv" if text is None else write(tmp_path, "x.csv", text))
    assert result.exit_code == 2 and message in result.stderr
