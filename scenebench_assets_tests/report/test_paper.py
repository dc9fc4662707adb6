import csv
import json
import re
import shutil
import subprocess
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenebench_assets.formats.tables import Field, read_table
from scenebench_assets.report import figures, latex
from scenebench_assets.report.cells import cell
from scenebench_assets.report.content import Column
from scenebench_assets.report.paper import mark_paper_behind, write_paper
from scenebench_assets_tests.report.made_up import figure, published, section, table

HOSTILE = [
    *(f"a{mark}b" for mark in "_&%@#${}~^\\<>|\"'`"),
    *(
        "pi0.5@gpt-4o",
        "[x]",
        "*star",
        "a--b",
        "\\input{/none}",
        "^^5cbye",
        "two\n\nlines",
        "기억",
        "记忆",
        "память",
        "😀",
    ),
]
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def contents(root):
    return {path.name: path.read_bytes() for path in (root / "out/paper").glob("[!.]*")}


def compile_paper(root, preamble="", body=""):
    """The log of a paper that uses every file and macro."""
    folder = root / "out/paper"
    uses = [rf"\input{{{path.stem}}}" for path in folder.glob("*.tex") if path.stem not in ("macros", "numbers")]
    uses += [rf"\includegraphics{{{path.name}}}" for path in folder.glob("*.pdf")]
    macros = re.findall(r"\\newcommand\{(\\\w+)\}", (folder / "numbers.tex").read_text())
    uses += [rf"\begin{{table}}\caption{{{name}}}\end{{table}}\clearpage" for name in macros if "Caption" in name]
    (root / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}{preamble}\input{{macros}}\input{{numbers}}"
        + "\n\n".join([r"\begin{document}\listoftables", *uses, *macros, body, r"\end{document}"])
    )
    command = [
        "pdflatex",
        "-interaction=nonstopmode",
        "-halt-on-error",
        f"-output-directory={root}",
        root / "paper.tex",
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


@needs_latex
@pytest.mark.parametrize("preamble", ["", r"\usepackage[T1]{fontenc}"])
def test_everything_compiles_whatever_the_names(tmp_path, preamble):
    every = "".join(filter(str.isprintable, map(chr, [*range(0x20, 0x450), *range(0x2010, 0x2300)])))
    numbers = {name: name for name in HOSTILE} | {"every character": " ".join(every)}
    blocks = table(HOSTILE, notes=HOSTILE), figure()
    write_paper(published(tmp_path, synthetic=True), [section(*blocks, numbers=numbers)])
    assert "Output written" in compile_paper(tmp_path, preamble)


@needs_latex
def test_a_users_own_macro_for_a_name_is_kept(tmp_path):
    write_paper(published(tmp_path), [section(table())])
    body = r"\typeout{<\sbNameMemory|\sbNameBlind>}"
    assert "<Ours|blind>" in compile_paper(tmp_path, r"\newcommand{\sbNameMemory}{Ours}", body)


@needs_latex
def test_stale_tables_stay_and_are_marked_until_they_are_rebuilt(tmp_path):
    write_paper(published(tmp_path), [section(table())])
    fresh = contents(tmp_path)
    # The table above it has been rebuilt from the new file.
    old = published(tmp_path).provenance["scores"]
    kept = old.model_copy(update={"inputs": {}, "inputs_above": old.inputs, "upstream": {"raw": "c" * 64}})
    raw = old.model_copy(update={"inputs": {"scores.csv": "sha256:" + "b" * 64}})
    stale = published(tmp_path, stale={"scores": "why"}, causes={"exec": ["scores.csv has changed"]})
    stale = replace(stale, provenance={"raw": raw, "scores": kept})
    write_paper(stale, [section(table())])
    now = contents(tmp_path)
    assert all(now[name] == fresh[name] for name in fresh if name.startswith("main."))
    assert b"[exec] scores.csv has changed" in now["STALE.txt"]
    assert rb"\sbCaptionMain}{OUT OF DATE. Gain" in now["numbers.tex"]
    assert "Package scenebench Warning: Out of date: scores" in compile_paper(tmp_path)
    write_paper(published(tmp_path), [section(table())])
    assert contents(tmp_path) == fresh


def test_latex_warns_after_a_failed_run(tmp_path):
    write_paper(published(tmp_path), [section(table())])
    mark_paper_behind(tmp_path / "out", "A typo.", has_failed=True)
    assert "Package scenebench Warning: Out of date: a run has failed" in compile_paper(tmp_path)


def test_the_tabular_is_booktabs_and_nothing_else(tmp_path):
    write_paper(published(tmp_path), [section(table(["pi0_5"]))])
    lines = contents(tmp_path)["main.tex"].decode().splitlines()
    assert "% n: 1,200" in lines
    assert [line for line in lines if not line.startswith("%")] == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"\multicolumn{1}{c}{} & \multicolumn{2}{c}{Seen \& 50\%} \\",
        r"\cmidrule(lr){2-3}",
        r"Strategy & n & \ensuremath{\Delta} \\",
        r"\midrule",
        r"\sbNamePiZeroFive{} & 1,200 & \ensuremath{-}0.123\rlap{\textsuperscript{\dag}} "
        r"\sbInterval{[\ensuremath{-}0.200, +0.010]} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_panels_are_set_one_under_another_in_one_tabular():
    columns = [Column("strategy", "S"), Column("n", "n", "count"), Column("delta", "d", "number")]
    lines = latex.tabular(replace(table(["a"]), columns=columns, panels=2), {}).replace(r" \\", "").splitlines()
    assert lines[0] == r"\begin{tabular}{lr}"
    assert [line for line in lines if " & " in line] == ["S & n", "a & 1,200", "S & d", r"a & \ensuremath{-}0.123"]


@given(st.sets(st.text("aAb_- 1One가", max_size=5), max_size=30))
def test_macro_names_are_letters_and_never_collide(keys):
    names = latex.macro_names("sb", keys)
    assert len(set(names.values())) == len(keys)
    assert all(re.fullmatch(r"\\sb[A-Za-z]+", name) for name in names.values())


def test_bytes_do_not_depend_on_the_place_or_on_file_times(tmp_path):
    for folder, climb in (("here", "../"), ("far/away", "../../../home/kim/")):
        inputs = {f"{climb}data/scores.csv": "sha256:" + "a" * 64, "videos": f"stat:{folder}"}
        inputs["out/cache/chunks"] = f"sha256:{folder}"
        settings = {"scores": f"{climb}data/scores.csv", "judge": {"url": f"http://{folder}.lab:8000/v1"}}
        write_paper(published(tmp_path / folder, inputs, settings), [section(table(), figure())])
    assert contents(tmp_path / "here") == contents(tmp_path / "far/away")
    assert "curve.pdf" in contents(tmp_path / "here")


def test_csv_cells_are_never_formulas_and_read_back_as_they_were(tmp_path):
    names = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "a,=b", "#7", "007"]
    write_paper(published(tmp_path), [section(table(names))])
    path = tmp_path / "out/paper/main.csv"
    texts = {text for row in csv.reader(path.read_text().splitlines()) for text in row}
    assert {text for text in texts if text.startswith(("=", "+", "-", "@"))} == {"-0.123456", "-0.2"}
    ours = read_table(path, [Field("strategy"), Field("delta", "number")])
    assert ours["strategy"].tolist() == names
    assert ours["delta"].tolist() == pd.read_csv(path)["delta"].tolist() == [-0.123456] * len(names)
    pd.testing.assert_frame_equal(pd.read_csv(path), pd.read_csv(path, comment="#"))


def test_json_is_unrounded_and_markdown_keeps_text_as_text(tmp_path):
    block = table(["a|<b>*c*"], notes=["--> <script>"])
    block.frame["high"] = float("nan")
    write_paper(published(tmp_path), [section(block)])
    files = contents(tmp_path)
    assert json.loads(files["main.json"])["rows"] == [
        {"strategy": "a|<b>*c*", "n": 1200, "delta": -0.123456, "low": -0.2, "high": None, "few": True}
    ]
    assert files["main.md"].count(b"-->") == 1
    assert rb"| a\|\<b\>\*c\* | 1,200 |" in files["main.md"]


def test_synthetic_data_is_named_in_every_file(tmp_path):
    write_paper(published(tmp_path, synthetic=True), [section(table())])
    assert all(b"Synthetic data" in content for content in contents(tmp_path).values())
    assert b"synthetic data" in figures.figure(published(tmp_path, synthetic=True), figure(), "svg")


def test_only_our_own_old_files_are_removed(tmp_path):
    write_paper(published(tmp_path), [section(table(), table(name="old"), figure())])
    (tmp_path / "out/paper/draft.tex").write_text(r"\input{main}")
    (tmp_path / "out/paper/mine.csv").write_text("a,b")
    write_paper(published(tmp_path), [section(table(), table(name="old", paper=False))])
    ours = {"macros.tex", "numbers.tex", "main.tex", "main.md", "main.csv", "main.json"}
    assert set(contents(tmp_path)) == ours | {"draft.tex", "mine.csv"}


def test_a_figure_is_drawn_again_only_when_its_frame_changes(tmp_path):
    drawn = []
    for y in ([1.0, 2.0], [1.0, 2.0], [1.0, 2.0 + 1e-12]):
        figures.figure_png(published(tmp_path), replace(figure(y), draw=lambda _, frame: drawn.append(frame["y"][1])))
    assert drawn == [2.0, 2.0 + 1e-12]


@pytest.mark.parametrize(
    ("kind", "digits", "value", "text"),
    [
        ("percent", 1, 0.926, "92.6%"),
        ("points", 1, -0.031, "−3.1"),
        ("signed", 3, -0.0, "0.000"),
        ("signed", 3, 0.0001, "+0.000"),
        ("p", 3, 0.0004, "<0.001"),
        ("count", 3, 20000.0, "20,000"),
        ("number", 2, pd.NA, "–"),
        ("text", 3, False, "no"),
    ],
)
def test_cells(kind, digits, value, text):
    assert str(cell({"x": value}, Column("x", "", kind, digits))) == text
