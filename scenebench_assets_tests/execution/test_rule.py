import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenebench_assets import execution
from scenebench_assets_tests.execution.helpers import BOWLS, build, frame, scores, summary


@pytest.mark.parametrize(
    ("query", "answer", "scoring", "strict"),
    [
        ({}, {}, "pick", False),
        ({"scoring": "reached_only"}, {"scoring": "pick"}, "navigate_only", True),
        ({"pickable": False}, {}, "navigate_only", True),
        ({}, {"on_floor": True, "scoring": "pick"}, "navigate_only", False),
        ({}, {"misplaced": "on_floor"}, "navigate_only", False),
        ({}, {"pick_fail": "no grasp found"}, "navigate_only", False),
        ({}, {"pick_fail": True}, "navigate_only", False),
        ({}, {"scoring": "navigate_only"}, "navigate_only", False),
        ({"pickable": None}, {"on_floor": "no", "misplaced": "in_drawer", "pick_fail": False}, "pick", False),
    ],
)
def test_an_answer_that_was_reached_and_not_lifted(query, answer, scoring, strict):
    queries = [{"query_id": "q", "answers": [{"answer_id": "a", **answer}], **query}]
    row = scores([{"query_id": "q", "cell": "c", "answer_id": "a", "reached": True}], queries).iloc[0]
    assert json.loads(row.answer_scoring) == {"a": scoring}
    assert (row.success, row.success_strict) == (scoring == "navigate_only", strict)


def test_a_floor_bowl_approached_to_70_cm_succeeds_only_under_the_new_rule():
    run = {"query_id": "bowls", "cell": "c", "track": "online"}
    results = [
        {**run, "answer_id": "on_table", "lifted": True},
        {**run, "answer_id": "on_floor", "position": [4.0, 2.7], "lifted": False},
    ]
    row = scores(results, [BOWLS], reach_radius_m=1.0).iloc[0]
    assert (row.track, row.success, row.success_strict, row.reached_gt) == ("online", True, False, True)
    assert row.flip_reason == "on_floor is on the floor and was reached but not lifted"
    rates = summary(results, [BOWLS], reach_radius_m=1.0).loc["c", "floor"]
    assert (rates.sr_c, rates.sr_c_strict, rates.delta) == (1, 0, 1)
    assert scores(results, [BOWLS], reach_radius_m=0.7).success.all()
    assert not scores(results, [BOWLS], reach_radius_m=0.69).success.any()


_answer = st.fixed_dictionaries(
    {"on_floor": st.booleans(), "pick_fail": st.booleans(), "scoring": st.sampled_from([None, "pick", "navigate_only"])}
)
_arrival = st.none() | st.fixed_dictionaries({"distance_m": st.floats(0, 2), "lifted": st.booleans()})
_query = st.tuples(
    st.fixed_dictionaries(
        {"scoring": st.sampled_from(["lifted", "lifted", "reached_only"]), "pickable": st.booleans()}
    ),
    st.lists(st.tuples(_answer, _arrival), min_size=1, max_size=3),
)


@settings(max_examples=12)
@given(st.lists(_query, min_size=4, max_size=12), st.floats(0.1, 1.9), st.randoms())
def test_plans_replay_and_online_all_follow_the_rule(cases, radius, random):
    queries, results, expected, to_lift = [], [], {}, {}
    for number, (query, answers) in enumerate(cases):
        name, fair, strict = f"q{number}", [], []
        queries.append({"query_id": name, **query, "answers": []})
        waived, to_lift[name] = query["scoring"] == "reached_only" or not query["pickable"], []
        results.append({"query_id": name, "claimed_done": True})
        for index, (answer, arrival) in enumerate(answers):
            queries[-1]["answers"].append({"answer_id": f"a{index}", **answer})
            results += [{"query_id": name, "answer_id": f"a{index}", **arrival}] if arrival else []
            lifted = bool(arrival and arrival["lifted"])
            reached = lifted or bool(arrival and arrival["distance_m"] <= radius + 1e-9)
            navigate = waived or answer["on_floor"] or answer["pick_fail"] or answer["scoring"] == "navigate_only"
            to_lift[name] += [] if navigate else [f"a{index}"]
            fair.append(reached if navigate else lifted)
            strict.append(reached if waived else lifted)
        expected[name] = [all(fair), all(strict)]
    results = [row | {"cell": "c", "track": track} for row in results for track in ("replay", "online")]
    results.append({"query_id": "q0", "cell": "other", "error": "crash"})
    random.shuffle(results)

    found, wider = (build(results, queries, reach_radius_m=limit).frame for limit in (radius, 2.0))
    for _, rows in found[found.cell == "c"].groupby("track"):
        assert (
            dict(zip(rows.query_id, rows[["success", "success_strict"]].to_numpy().tolist(), strict=True)) == expected
        )
    assert (found.success >= found.success_strict).all()
    assert (wider.success >= found.success).all()
    assert (found.flip_reason.notna() == (found.success != found.success_strict)).all()
    rates = execution.summarize(found).frame
    assert (rates.n_planned == rates.n_scored + rates.n_error + rates.n_missing).all()
    assert ((rates.ci_low <= rates.sr_c) & (rates.sr_c <= rates.ci_high)).all()
    predictions = frame([{"query_id": name, "cell": "c", "targets": ["t"]} for name in expected])
    plans = execution.build_plans(predictions, frame(queries)).frame
    assert dict(zip(plans.query_id, plans.answers_to_lift, strict=True)) == to_lift
