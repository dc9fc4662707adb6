from dataclasses import replace

import pandas as pd

from scenebench_assets.audit.labels import SPEC
from scenebench_assets.audit.report import TASK
from scenebench_assets.audit.screening.schemas import AuditReview
from scenebench_assets.core.store import Store
from scenebench_assets.labels.agreement import answers
from scenebench_assets.labels.drops import label_set
from scenebench_assets.labels.evidence import within
from scenebench_assets.report.paper import write_paper
from scenebench_assets.report.review import with_review
from scenebench_assets.report.site import write_report
from scenebench_assets_tests.report.made_up import published, section

WINDOWS = pd.DataFrame({"source": "kitchen", "episode_index": 0, "start_frame": range(6)})
OK, SUSPECT = "no_issue", "atomic_suspect"


def reviewed(root, machine, **raters):
    """The first four windows are the random set, and a seventh is outside the sample."""
    votes = pd.DataFrame(
        {"source": "kitchen", "episode_index": 0, "start_frame": frame, "category": category, "rater": rater}
        for rater, given in raters.items()
        for frame, category in enumerate(given)
    )
    used, unused = within(label_set(votes, SPEC), WINDOWS, "not sampled")
    built = answers(used, unused, WINDOWS.assign(category=pd.Series(machine, dtype="str")), "the model")
    tables, store = published(root, {"labels/audit": "sha256:" + "a" * 64}), Store(root / "out/tables")
    record = store.publish(
        AuditReview, built.frame, tables.provenance["scores"].model_copy(update={"facts": built.facts})
    )
    tables = replace(tables, provenance={"audit_review": record})
    return tables, with_review(tables, section(lane="audit"), TASK, WINDOWS.query("start_frame < 4")[SPEC.key_names])


def test_hand_picked_windows_raters_and_unfit_labels_are_each_told_apart(tmp_path):
    machine = [OK, OK, OK, SUSPECT, SUSPECT, SUSPECT]
    tables, audit = reviewed(tmp_path, machine, a=[OK, OK, OK, SUSPECT, OK, OK, OK], b=[OK, OK, SUSPECT], c=[OK] * 3)
    everything, random, raters, unfit = audit.review.findings
    assert "with people on 4 of 6 cases, 66.7% [30.0, 90.3]; κ = 0.33" in everything
    assert "(random set only) on 4 of 4 cases" in random
    assert raters.startswith("Krippendorff's α is 0.00 [")
    assert "for 3 raters on the 3 cases" in raters
    assert "The least like the others, b, agrees with their majority on 2 of 3 cases" in raters
    assert unfit.endswith("not sampled (1).")
    blocks = {block.name: block.frame for block in audit.review.blocks}
    assert blocks["audit_confusion"][[OK, SUSPECT]].to_numpy().tolist() == [[3, 2], [0, 1], [0, 0], [0, 0]]
    assert blocks["audit_disagreements"]["start_frame"].tolist() == [4, 5, 2]
    assert "audit_rater_confusion.tex" in {path.name for path in write_paper(tables, [audit])}
    assert "Labels that no longer fit" in write_report(tables, [audit]).read_text()


def test_labels_with_nothing_to_compare_give_no_kappa(tmp_path):
    _, audit = reviewed(tmp_path, [None] * 6, a=[OK, OK])
    assert audit.review.findings == ["No case has labels from two people, so how well people agree is unknown."]
    _, audit = reviewed(tmp_path, [OK, None, *[OK] * 4], a=[OK, OK])
    assert audit.review.findings[0].endswith(
        "κ is undefined with one answer throughout. Left out as undecided by either side: 1."
    )
