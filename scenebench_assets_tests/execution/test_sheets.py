import re

import pytest
from pydantic import ValidationError

from scenebench_assets import execution
from scenebench_assets.core.errors import InputError
from scenebench_assets_tests.execution.helpers import counts, failed, read, write

WIDE = "wide = {base = 'Base success', ours = 'ours_success'}\n"


@pytest.fixture
def sheet(tmp_path):
    def scored(text, section=""):
        write(tmp_path, "t.csv", text)
        return read(tmp_path, f"results = 't.csv'\n{section}")

    return scored


def test_a_typed_sheet_needs_no_id_and_is_unpaired(sheet):
    built = sheet("Tuesday's trials\n\nCell;Success\nours;Success\nbase;FAIL\nours;✔️\nbase;success\nours;failed\n")
    assert counts(built) == {"base": (1, 2), "ours": (2, 3)}
    assert execution.compare_cells(built.frame).frame.test.item() == "fisher"


def test_the_error_for_an_unknown_word_shows_toml_that_accepts_it(sheet):
    text = 'cell,result\na,F\na,S\na,timeout\na,"dropped ""it"""\n'
    with pytest.raises(InputError, match=r"t\.csv, row 3: success is 'S'") as error:
        sheet(text, "columns.success = 'result'")
    advice = re.search(r"(?s)\[exec\.(values.*)", str(error.value))[1]
    assert counts(sheet(text, f"columns.success = 'result'\n[{advice}")) == {"a": (1, 4)}


def test_the_users_words_outrank_ours_in_any_case(sheet):
    built = sheet(
        "cell,success\na,f\na,3\na,1\na,Skip\n", "values.success = {yes = ['F', 3], no = [1], missing = ['skip']}"
    )
    assert (counts(built), list(failed(built))) == ({"a": (2, 4)}, ["no_missing_results"])
    with pytest.raises(ValidationError, match="only one meaning"):
        sheet("", "values.success = {yes = ['S'], no = ['s']}")


def test_a_wide_sheet_pairs_by_row_and_finds_each_cells_metric(sheet):
    built = sheet(
        "task,base_success,ours_success,base_time,ours_time\na,0,1,9,4\na,fail,success,7,2\n",
        WIDE + "metrics = ['time']",
    )
    pair = execution.compare_cells(built.frame).frame.iloc[0]
    assert (pair.test, pair.cell_a, pair.n_only_a) == ("mcnemar", "ours", 2)
    assert execution.average_metrics(built.frame).frame.set_index("cell")["mean"].to_dict() == {"ours": 3, "base": 8}


def test_a_shorter_column_was_not_run_and_a_hole_is_missing(sheet):
    built = sheet("base_success,ours_success\n1,1\n,1\n0,1\n,1\n,0\n", WIDE)
    assert counts(built) == {"base": (1, 3), "ours": (4, 5)}
    assert "1 of 8 planned queries have no result" in failed(built)["no_missing_results"]


def test_an_absent_wide_column_is_named_with_those_there(sheet):
    with pytest.raises(InputError, match=r"t.csv: \[exec.wide\] names the column `ours_success`.*base_success, our"):
        sheet("base_success,our_success\n1,1\n", WIDE)


def test_a_published_table_with_suites_across(sheet):
    text = "Method,Spatial,Goal,Avg\nOcto,78.8%,-,-\nOpenVLA,84.6%,79.2%,81.9%\n"
    built = sheet(
        text, "strata = ['suite']\nn_trials = 500\ncolumns.cell = 'method'\nacross.suite = ['Spatial', 'Goal']"
    )
    assert counts(built, ["cell", "stratum"]) == {
        ("Octo", "suite=Spatial"): (394, 500),
        ("OpenVLA", "suite=Goal"): (396, 500),
        ("OpenVLA", "suite=Spatial"): (423, 500),
    }
    assert not failed(built)


def test_tracks_across_and_a_closing_average(sheet):
    text = "task,cell,real,sim\nlift,a,0.5,0.7\npour,a,0.1,0.3\nAverage,a,0.3,0.5\n"
    built = sheet(text, "n_trials = 10\nacross.track = ['real', 'sim']")
    assert counts(built, "track") == {"real": (6, 20), "sim": (10, 20)}


@pytest.mark.parametrize(
    ("column", "values", "section", "wins"),
    [
        ("n_success", ["17", "0"], "", [17, 0]),
        ("success_rate", ["0.85", "1"], "", [17, 20]),
        ("success_rate", ["85%", "0.5"], "", [17, 10]),
        ("success_rate", ["85", "5"], "", [17, 1]),
        ("success_rate", ["17/20", "1 / 20"], "", [17, 1]),
        ("success_rate", ["1", "0"], "rate_unit = 'share'", [20, 0]),
        ("success_rate", ['"0,85"', "0.8500000238418579"], "", [17, 17]),
    ],
)
def test_counts_and_rates(sheet, column, values, section, wins):
    built = sheet(f"cell,{column},n_trials\na,{values[0]},20\nb,{values[1]},\n", f"n_trials = 20\n{section}")
    assert (counts(built), failed(built)) == ({"a": (wins[0], 20), "b": (wins[1], 20)}, {})
    assert built.frame.from_counts.all()
    assert execution.compare_cells(built.frame).frame.test.item() == "fisher"


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("n_success", ["3", "21"], "row 3: 21 successes are more than its 20 trials"),
        ("n_success", ["3", "2.5"], "row 3: 2.5 is not a whole number"),
        ("n_success", ["-1", "2"], "row 2: -1 of 20 trials is not a possible"),
        ("success_rate", ["85%", "120%"], "row 3: the rate 120% is above"),
        ("success_rate", ["85", "0.9"], 'row 3: 0.9 could be a share of 1 or a percentage.*rate_unit = "percent"'),
        ("success_rate", ["1", "0"], "row 2: 1 could be a share of 1 or a percentage"),
        ("success_rate", ["high", "0"], "row 2: success_rate is 'high'"),
    ],
)
def test_an_impossible_or_open_count_is_refused(sheet, column, values, message):
    with pytest.raises(InputError, match=message):
        sheet(f"cell,{column}\na,{values[0]}\nb,{values[1]}\n", "n_trials = 20")


def test_whole_numbers_in_a_wide_sheet_are_counts_only_where_they_cannot_be_percentages(sheet):
    text = "task,base_success,ours_success\nlift,{},{}\n"
    assert counts(sheet(text.format(7, 18), WIDE + "n_trials = 20")) == {"base": (7, 20), "ours": (18, 20)}
    assert counts(sheet(text.format(15, 85), WIDE + "n_trials = 20")) == {"base": (3, 20), "ours": (17, 20)}
    with pytest.raises(InputError, match="a percentage or a count of successes"):
        sheet(text.format(10, 15), WIDE + "n_trials = 20")


def test_a_rate_that_its_trials_cannot_give_warns(sheet):
    assert not failed(sheet("cell,success_rate\na,0.853\nb,0.907\n", "n_trials = 75"))
    assert "given 0.853" in failed(sheet("cell,success_rate\na,0.853\n", "n_trials = 100"))["rates_fit_trials"]


def test_a_running_rate_beside_outcomes_is_no_count(sheet):
    assert counts(sheet("query_id,success,success_rate\n1,1,1.0\n2,,1.0\n3,0,x\n", "n_trials = 50"), "track") == {
        "replay": (1, 3)
    }


def test_counts_beyond_the_limit_are_refused_before_they_are_unpacked(sheet):
    with pytest.raises(InputError, match="row 2: counts are limited"):
        sheet("cell,n_success,n_trials\na,5,9000000000\n")


def test_a_metric_may_carry_one_unit(sheet):
    built = sheet("cell,success,progress\na,1,100%\na,0,50 %\na,0,\n", "metrics = ['Progress']")
    row = execution.average_metrics(built.frame).frame.iloc[0]
    assert (row["mean"], row.n, row.n_missing) == (75, 2, 1)
    with pytest.raises(InputError, match="row 2: time is '2 min'"):
        sheet("cell,success,time\na,1,2 min\na,0,50 s\n", "metrics = ['time']")
    with pytest.raises(InputError, match="metrics: neither queries nor results have a column `tme`"):
        sheet("cell,success,time\na,1,2\n", "metrics = ['tme']")


@pytest.mark.parametrize("label", ["All", "All tasks", "Avg. SR", "Overall average", "Total (2 tasks)", "", "std"])
def test_a_row_that_sums_up_the_others_is_left_out(sheet, label):
    text = f"cell,task,n_success,n_trials\na,x,8,10\na,{label},15,20\na,y,7,10\nb,{label},9,20\nb,x,4,10\nb,y,5,10\n"
    built = sheet(text, "strata = ['task']")
    assert (counts(built), built.facts["blank_counts"]) == ({"a": (15, 20), "b": (9, 20)}, 2)


def test_a_level_called_average_stays(sheet):
    text = "cell,operator,n_success\na,good,9\na,average,7\na,poor,2\nb,good,7\nb,average,6\nb,poor,5\n"
    assert counts(sheet(text, "strata = ['operator']\nn_trials = 10")) == {"a": (18, 30), "b": (18, 30)}


def test_seeds_of_counts_are_not_pooled_unasked_and_their_mean_is_no_seed(sheet):
    text = "cell,seed,success_rate\na,1,0.6\na,2,0.8\na,mean,0.7\na,std,0.14\n"
    with pytest.raises(InputError, match=r'row 2: a has results under several .* `training_seed = "seed"`'):
        sheet(text, "n_trials = 10")
    assert counts(sheet(text, "n_trials = 10\ncolumns.training_seed = 'seed'"), "training_seed") == {
        "1": (6, 10),
        "2": (8, 10),
    }
    assert counts(sheet(text, "n_trials = 10\ncolumns.eval_seed = 'seed'")) == {"a": (14, 20)}


@pytest.mark.parametrize(
    ("text", "section", "message"),
    [
        ("cell,task,success\na,x,1\na,,0\n", "strata = ['task']", "row 3: task is blank here.*fill it down"),
        ("cell,task,n_success\na,x,1\na,,9\n", "strata = ['task']\nn_trials = 10", "row 3: task is blank here"),
        ("task,base_success,ours_success\nx,1,1\n,0,1\n", WIDE + "strata = ['task']", "row 3: task is blank here"),
        ("query_id,track,success\n1,real,1\n2,,0\n", "", "row 3: track is blank here"),
        ("base_success,ours_success\n1,1\n0,11\n", WIDE, "row 3: success is '11'"),
        ("Real\ncell,task,success\na,x,1\nSim\ncell,task,success\na,x,0\n", "", "row 4: another table begins here"),
        ("cell,success_rate\na,78.3 ± 1.1\n", "n_trials = 100", "row 2: 78.3 ± 1.1 is a mean with a spread"),
        ("cell,success_rate,n_trials\na,17/20,50\n", "", "row 2: 17/20 is not of this row's 50 trials"),
        ("cell,n_success,n_trials,success_rate\na,17,20,0.3\n", "", "row 2: 17 of 20 is not this row's success_rate"),
    ],
)
def test_a_sheet_that_could_be_misread_is_refused(sheet, text, section, message):
    with pytest.raises(InputError, match=message):
        sheet(text, section)


def test_files_joined_with_their_one_title_are_one_table(sheet):
    assert counts(sheet("Trials\ncell,task,success\na,x,1\nTrials\ncell,task,success\na,y,0\n")) == {"a": (1, 2)}


def test_a_metric_has_one_unit_over_all_files(tmp_path):
    for name, time in (("a", "65 s"), ("b", "1.1 min")):
        write(tmp_path, f"{name}.csv", f"success,time\n1,{time}\n")
    with pytest.raises(InputError, match=r"a\.csv, row 2: .*in one unit over all rows and files"):
        read(tmp_path, "results = '{cell}.csv'\nmetrics = ['time']")
