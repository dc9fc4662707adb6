"""What a run that fails leaves behind."""

import pytest

from scenebench_assets.core.errors import InputError

MARKED = ("report/index.html", "paper/STALE.txt", "checks.json", "checks.xml")
BAD_ROW = "query_id,cell,success\nq0,a,true\nq1,a,perhaps\n"


def test_each_failure_leaves_its_cause_in_every_output_and_a_good_run_clears_it(small):
    good = '[exec]\nresults = "results.csv"\n'
    small.write("scenebench.toml", good)
    assert small.run().ok
    paper = small.paper()

    for toml, select, cause in ((f"{good}resluts = 1\n", None, "resluts"), (good, "exce_scores", "exce_scores")):
        small.write("scenebench.toml", toml)
        with pytest.raises(InputError):
            small.run(select)
        texts = [(small.out / name).read_text() for name in MARKED]
        assert all(text.count(cause) >= 1 and str(small.root) not in text for text in texts)
        numbers = small.paper()["numbers.tex"].decode()
        assert numbers.count("PackageWarning") == 1
        assert numbers.count(r"}{\sbOutOfDate{}") == numbers.count("Caption") > 0
    assert all("resluts" not in text for text in texts)

    assert small.run().ok and not small.marked_behind()
    assert small.paper() == paper and not (small.out / "replaced").exists()


def test_a_bad_row_is_named_by_lane_file_and_row_on_a_first_run_and_on_a_later_one(small):
    small.write("scenebench.toml", '[exec]\nresults = "results.csv"\n')
    small.write("results.csv", BAD_ROW)
    assert not small.run().ok
    page = (small.out / "report/index.html").read_text()
    assert "<code>[exec]</code> could not be built.</strong> results.csv, row 3" in page

    small.results(successes=3)
    assert small.run().ok
    small.write("results.csv", BAD_ROW)
    (cause,) = small.run().outputs.tables.causes["exec"]
    assert cause.startswith("results.csv, row 3")
    assert "[exec] results.csv, row 3" in small.paper()["STALE.txt"].decode()


def test_a_lane_whose_results_were_never_built_leads_with_the_cause(small):
    small.write("scores.csv", "query_id,strategy,model,loc\nq0,blind,m,high\n")
    visibility = next(section for section in small.run().outputs.sections if section.lane == "visibility")
    assert visibility.findings[0].startswith("Some results could not be built: scores.csv, row 2")
