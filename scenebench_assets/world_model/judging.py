"""Verdicts from a vision-language model that is shown the two final frames, and not the outcome, N or the model."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.frames import decode_image
from scenebench_assets.models.judge import Judge, Part
from scenebench_assets.models.origins import origin
from scenebench_assets.world_model.calls import first_wording
from scenebench_assets.world_model.labels import KEYS, MEANINGS
from scenebench_assets.world_model.study import LOCAL, Study

ANSWERED = Check("answered", "warn", "The judge gave a valid reply on every rollout.")
REACHED = Check("judge_reached", "error", "The judge gave a valid reply on one rollout at least.")
CHECKS = [ANSWERED, REACHED]

QUESTION = (
    "Compare the two frames by what the gripper holds and where the objects that matter to the task are. "
    "Ignore blur, lighting and small differences of pose. Give a short reason, then one verdict. "
    + " ".join(f"{verdict}: {meaning}." for verdict, meaning in MEANINGS.items())
)


class FinalState(BaseModel):
    reason: str
    verdict: Literal["match", "under_commit", "over_commit", "object_lost"]


def wm_judged(study: Study, episodes: pd.DataFrame, rollouts: pd.DataFrame, work: WorkContext = LOCAL) -> TableResult:
    """Rollouts that end on the same frame are one question."""
    if (settings := study.settings.judge) is None:
        raise InputError("there is no `judge`")
    replies = study.cache("judge")
    server = origin(settings, "world_model.judge", study.cache("judge_servers"), replies, study.root, "wm_judged")
    shown = ["instruction", "real_image", "predicted_image"]
    cases = (
        rollouts[rollouts["error"].isna()].merge(episodes[["episode_id", "instruction"]]).fillna({"instruction": ""})
    )
    questions = cases[shown].drop_duplicates().to_dict("records")
    work.progress.say(f"At most {len(questions):,} questions for the judge. Those it has answered are not sent")

    def image(path: str) -> np.ndarray:
        return decode_image(study.absolute(path).read_bytes())

    def worded(question: dict[Any, Any], instruction: str | None) -> list[Part]:
        task = f" Its task: {instruction}" if instruction else ""
        return [
            f"A robot arm carried out a sequence of actions.{task}\nThe real final frame:",
            image(question["real_image"]),
            "A world model's prediction of that frame:",
            image(question["predicted_image"]),
            QUESTION,
        ]

    def ask(question: dict[Any, Any]) -> dict[str, Any]:
        parts = worded(question, whole := question["instruction"])
        if (first := first_wording(whole)) != whole and not judge.has_answered(parts, FinalState):
            parts = worded(question, first)
        answer = judge.ask(parts, FinalState)
        if answer.reply is None:
            return question | {"error": answer.error}
        server.record()
        return question | answer.reply.model_dump()

    with Judge(settings, server.cache(replies)) as judge:
        answers = list(work.requests(ask, questions, "Judging", settings.concurrency))
    frame = cases[[*KEYS, *shown]].merge(
        pd.DataFrame(answers, columns=[*shown, "verdict", "reason", "error"], dtype="str")
    )
    unjudged = frame.loc[frame["verdict"].isna(), [*KEYS, "error"]]
    outcomes = [
        ANSWERED.none_of(unjudged, "rollouts left unjudged"),
        REACHED.none_of(unjudged if len(unjudged) == len(frame) else unjudged[:0], "no reply could be used. Rollouts"),
    ]
    return TableResult(frame, outcomes, {"judge_model": settings.model}, reusable=unjudged.empty)
