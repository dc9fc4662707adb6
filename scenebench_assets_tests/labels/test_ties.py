import pandas as pd

from scenebench_assets.labels.drops import label_set
from scenebench_assets.labels.ties import tied
from scenebench_assets.visibility.labels import SPEC


def test_a_rater_under_another_name_keeps_the_tie_and_a_further_rater_gets_todays(tmp_path):
    def judged(evidence, *raters):
        votes = label_set(pd.DataFrame({"query_id": "q", "seen": "yes", "rater": raters}), SPEC).votes
        cases = pd.DataFrame({"query_id": ["q"], "case_digest": evidence})
        return tied(votes, SPEC, cases, tmp_path / "ties.json")["case_digest"].tolist()

    assert judged("old", "kim") == ["old"]
    assert judged("new", "Min Kim") == ["old"]
    assert judged("new", "Min Kim", "Ana") == ["old", "new"]
