from scenebench_assets.report.changes import Move, compare
from scenebench_assets.report.content import Column

COLUMNS = [
    Column("group", "Models"),
    Column("strategy", "Strategy", "name"),
    Column("delta", "Δ", "signed", 2, ("low", "high")),
]


def rows(group="api", **deltas):
    return [
        {"group": group, "strategy": name, "delta": delta, "low": delta - 0.1, "high": delta + 0.1}
        for name, delta in deltas.items()
    ]


def test_only_cells_that_read_differently_have_moved():
    assert compare(COLUMNS, rows(a=0.5, b=0.3), rows(b=0.3001, a=0.55)) == [
        Move("api, a", "Δ", "+0.50 [+0.40, +0.60]", "+0.55 [+0.45, +0.65]", "+0.05")
    ]


def test_sign_and_significance_flips():
    moves = compare(COLUMNS, rows(a=0.9, b=0.05, c=0.02), rows(a=0.09, b=0.08, c=-0.3))
    assert [move.flip for move in moves] == ["no longer significant", "", "sign, now significant"]


def test_a_flip_too_small_to_show_in_the_digits_is_still_told():
    (move,) = compare(COLUMNS, rows(a=0.1001), rows(a=0.1))
    assert move.flip == "no longer significant"


def test_a_ranking_names_those_that_passed_each_other_within_their_group():
    before = rows(a=0.9, b=0.5, c=0.4) + rows("open", a=0.45, b=0.3)
    after = rows(a=0.9, b=0.4, c=0.5) + rows("open", a=0.6, b=0.6)
    rankings = [move for move in compare(COLUMNS, before, after) if move.flip == "ranking"]
    assert rankings == [Move("api", "Δ", "b > c", "c > b", flip="ranking")]


def test_rows_and_values_that_come_and_go():
    blank = [{**rows(b=0)[0], "delta": None}]
    moves = compare(COLUMNS, rows(a=0.5) + blank, rows(b=0.5, c=0.5))
    assert {(move.row, move.before, move.after) for move in moves} == {
        ("api, a", "Δ +0.50 [+0.40, +0.60]", "–"),
        ("api, b", "–", "+0.50 [+0.40, +0.60]"),
        ("api, c", "–", "Δ +0.50 [+0.40, +0.60]"),
    }
