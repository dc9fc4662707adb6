"""The report and the paper files name no outside folder, and keep the user's names apart."""

import pytest

from scenebench_assets_tests.small_project import EXEC


def shared(small):
    files = [path for folder in ("paper", "report") for path in (small.out / folder).rglob("*.*")]
    return "".join(path.read_text(errors="replace") for path in files)


@pytest.mark.parametrize("folder", ["Secret Sponsor/Kim's runs (v2)", "Secret 2026 Kim/Sponsor"])
@pytest.mark.parametrize("rows", ["q1,a,yes", "q1,a,maybe", None])
def test_outside_folders_with_spaces_never_show(small, tmp_path, folder, rows):
    if rows:
        small.write(tmp_path / folder / "Kim 1" / "r.csv", f"query_id,cell,success\n{rows}\n")
    small.write("scenebench.toml", f'[exec]\nresults = "{tmp_path / folder}/Kim */r.csv"\n')
    assert small.run().ok == (rows == "q1,a,yes")
    text = shared(small)
    assert "…/r.csv" in text or not rows
    assert not [word for word in ("Secret", "Sponsor", "Kim", str(tmp_path)) if word in text]


@pytest.mark.parametrize("name", ["/ckpt/{}/last.pt", "../{}/last", "s3://bucket/{}", "~/my runs/{}/last"])
def test_cells_that_look_like_paths_stay_apart(small, name):
    good, bad = name.format("ours"), name.format("baseline")
    rows = [f"q{i},{cell},{cell == good}\n" for i in range(30) for cell in (good, bad)]
    small.write("results.csv", "query_id,cell,success\n" + "".join(rows))
    small.write("scenebench.toml", EXEC)
    assert small.run().ok
    assert name.format("ours").removeprefix("~") in small.paper()["numbers.tex"].decode()
    assert "…/" not in shared(small) and "[address]" not in shared(small)
