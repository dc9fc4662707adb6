import io
import re
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console

from scenebench_assets.core.files import write
from scenebench_assets.core.store import CheckRecord
from scenebench_assets.report.content import Case, Column, GalleryBlock, Media, TableBlock
from scenebench_assets.report.scrubbing import scrubber
from scenebench_assets.report.site import write_report
from scenebench_assets.report.terminal import show
from scenebench_assets_tests.report.made_up import published, section, table


def test_the_site_holds_no_path_host_or_key(tmp_path):
    settings = {
        "judge": {"url": "https://kim:s3cret@gpu7.lab.example:8443/v1?key=s3cret"},
        "to": "../../home/kim/a.csv",
    }
    leak = f"gpu7.lab.example refused; tcp://10.1.2.3:8786 and 10.1.2.4:80 lost {tmp_path}/a.h5 and '/mnt/kim/b.h5'"
    check = CheckRecord(asset="scores", check="schema", severity="error", passed=False, message=leak)
    tables = published(
        tmp_path,
        {"../../home/kim/a.csv": "stat:1"},
        settings,
        checks=[check],
        stale={"scores": leak},
        causes={"exec": [leak]},
    )
    case = Case("q1", {"query_id": "q1"}, details={"Error": leak})
    index = write_report(
        tables,
        [
            section(
                replace(table([leak]), columns=[Column("strategy", "Why")]),
                findings=[leak],
                limits=[leak],
                cases=lambda: [case],
            )
        ],
    )
    everything = "".join(path.read_text() for path in index.parent.rglob("*.*"))
    assert not re.findall(rf"s3cret|gpu7|kim\b|10\.1\.2|{tmp_path}", everything)
    assert "Some results are out of date" in everything
    assert "lost a.h5 and &#39;…/b.h5&#39;" in everything


@pytest.mark.parametrize(
    "text", ["seen / unseen", "3/4 and/or 1/2", "task/episode/7", "</b></i>", "the judge said", "v1.2.3.4", "a/../b"]
)
def test_ordinary_text_is_not_scrubbed(tmp_path, text):
    assert scrubber(published(tmp_path, settings={"url": "http://judge:8000"}))(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("No such file: '/mnt/my data/a b.h5' in 3/4", "No such file: '…/a b.h5' in 3/4"),
        ("lost /mnt/x/a.h5 and 3/4 of it", "lost …/a.h5 and 3/4 of it"),
        ("../gone now/b c/a.csv, row 2", "…/a.csv, row 2"),
        ("no shard in /mnt/Acme Corp/new robot data/shard 3 here", "no shard in …/shard 3 here"),
        ("/mnt/x/a and /mnt/y/b fail in 3/4 of runs", "…/a and …/b fail in 3/4 of runs"),
        ("in C:\\My Data\\Kim\\a.csv", "in …/a.csv"),
    ],
)
def test_a_folder_is_hidden_whole_and_the_sentence_around_it_stays(tmp_path, text, shown):
    assert scrubber(published(tmp_path, {"../gone now/b c/*.csv": "stat:1"}))(text) == shown


def test_names_and_instructions_that_look_like_paths_stay_whole(tmp_path):
    gallery = GalleryBlock("g", "G", "", [("pair", [Media(Path("a.jpg"), "open /left/<top>/drawer")])])
    page = write_report(published(tmp_path), [section(table(["/run/a/best", "/run/b/best"]), gallery)]).read_text()
    assert all(f">{text}<" in page for text in ("/run/a/best", "/run/b/best", "open /left/&lt;top&gt;/drawer"))


def test_checks_that_could_not_run_are_not_counted_as_failed(tmp_path):
    checks = [
        CheckRecord(asset="scores", check="schema", severity="error", passed=False, message="bad", was_run=was_run)
        for was_run in (True, False, False)
    ]
    page = write_report(published(tmp_path, checks=checks), [section()]).read_text()
    assert ">1 failed<" in page and ">2 not run<" in page


def test_old_assets_go_and_the_lanes_media_stay(tmp_path):
    picture = write(tmp_path / "out/report/media/a.jpg", b"picture")
    write_report(published(tmp_path), [section(cases=lambda: [Case("gone", {})])])
    index = write_report(published(tmp_path), [section(cases=lambda: [Case("here", {})])])
    scripts = "".join(path.read_text() for path in index.parent.glob("assets/exec-*.js"))
    assert ("here" in scripts, "gone" in scripts, picture.exists()) == (True, False, True)


def printed(tables, *sections):
    console = Console(file=io.StringIO(), width=100)
    show(console, tables, sections)
    return console.file.getvalue()


def test_the_terminal_shows_markup_as_text_and_drops_escape_sequences(tmp_path):
    blocks = table(["[red]a[/b] :smile:"], headline=True), table(["folded away"])
    text = printed(
        published(tmp_path, stale={"scores": "why"}, causes={"exec": ["why"]}),
        section(*blocks, findings=["[/bold]\x1b[2J ok"]),
    )
    assert "[red]a[/b] :smile:" in text
    assert "[/bold][2J ok" in text
    assert "Out of date: why" in text
    assert "folded away" not in text


def test_a_wide_table_is_printed_in_panels_with_its_cells_whole(tmp_path):
    wide = [Column("delta", "Δ", "signed", interval=("low", "high"), group=f"group {at}") for at in range(8)]
    block = TableBlock("t", "T", "", table().frame, [Column("strategy", "Strategy"), *wide], "scores", headline=True)
    text = printed(published(tmp_path), section(block))
    assert text.count("−0.123 [−0.200, +0.010]") == 16
    assert text.count("memory") == 3
