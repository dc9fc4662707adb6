"""The tables of `[world_model]`."""

from typing import Any

import pandas as pd
import pandera.pandas as pa

from scenebench_assets.core.schema import NAME, Table, count, share
from scenebench_assets.labels.schemas import Answer
from scenebench_assets.world_model.labels import KEYS, VERDICTS

FAULTS = ("files", "actions", "frame_count", "first_frame")
SOURCES = ("human", "model", "judge")
"""In order of precedence."""
NO_MATCH = "no_match"
FRAME_METRICS, VERDICT_METRICS = ("lpips", "psnr", "ssim"), ("state_match", "outcome_accuracy")


def _low() -> Any:
    return share("Lower bound of its 95% interval.", nullable=True)


def _high() -> Any:
    return share("Upper bound of its 95% interval.", nullable=True)


def _model() -> Any:
    return pa.Field(description="The model's name in `models`. That of `backend` is `model`.")


def _steps() -> Any:
    return pa.Field(ge=1, description="Steps in the window, after its conditioning frame.")


def _success() -> Any:
    return pa.Field(nullable=True, description="Whether the real episode succeeded. Blank if none has an outcome.")


class WmEpisodes(Table):
    """One selected episode, with the window of it that is replayed."""

    episode_id: str = pa.Field(description="The episode.")
    task: str = pa.Field(nullable=True, description="What the selection is balanced by.")
    instruction: str = pa.Field(nullable=True, description="Model and judge are given its first wording.")
    success: pd.BooleanDtype = _success()
    steps: int = _steps()
    start_frame: pd.Int64Dtype = pa.Field(ge=0, nullable=True, description="The step that is the window's step 0.")
    steps_left: pd.Int64Dtype = pa.Field(nullable=True, description="Steps from there to the episode's end.")
    dynamic: pd.BooleanDtype = pa.Field(nullable=True, description="Whether the scene changes. Blank if unknown.")
    dynamic_basis: str = pa.Field(
        isin=("given", "object_motion", "events", "video"), nullable=True, description="What `dynamic` came from."
    )
    fault: str = pa.Field(isin=FAULTS, nullable=True, description="The kind of fault that keeps it from a replay.")
    error: str = pa.Field(nullable=True, description="What is wrong.")
    videos: list[str] = pa.Field(nullable=True, description="The file of one view, or of the wrist, left and right.")
    video_start_s: list[float] = pa.Field(nullable=True, description="Where in each video the episode begins.")
    tiles: list[int] = pa.Field(nullable=True, description="Each view's place in a strip, then the strip's length.")
    cameras: list[str] = pa.Field(nullable=True, description="In a LeRobot dataset, the feature of each view.")
    video_fps: float = pa.Field(gt=0, nullable=True, description="The frame rate that the video declares.")
    width_px: pd.Int64Dtype = pa.Field(gt=0, nullable=True, description="Width of the frame that the model is given.")
    height_px: pd.Int64Dtype = pa.Field(gt=0, nullable=True, description="Its height.")
    real: str = pa.Field(nullable=True, description="A digest of the window's real frames.")
    actions: list[float] = pa.Field(nullable=True, description="The window's action rows, one after another.")
    raw_actions: list[float] = pa.Field(nullable=True, description="Cosmos' rows before normalizing, where known.")
    gripper_closed: list[int] = pa.Field(nullable=True, description="1 at each step whose command is to close.")
    clamped_share: float = share("The share of normalized action values that lay outside ±1.", nullable=True)

    class Config:
        name = "wm_episodes"
        unique = ["episode_id"]


class _ByRollout(Table):
    episode_id: str = pa.Field(description="The episode.")
    n: int = pa.Field(ge=1, description="Chunks imagined before a real frame is fed in again.")
    seed: int = pa.Field(ge=0, description="The model's seed.")
    model: str = _model()


class WmRollouts(_ByRollout):
    """One episode imagined under one condition and seed. A rollout that failed keeps its row."""

    video: str = pa.Field(nullable=True, description="The recorded video, or a copy of the generated one to watch.")
    n_frames: int = count("Frames in that video. 0 if the rollout failed.")
    steps: int = _steps()
    first_step: pd.Int64Dtype = pa.Field(nullable=True, description="The step that the video's first frame shows.")
    crop: list[int] = pa.Field(nullable=True, description="Where in the video's frames the prediction is.")
    encoding: str = pa.Field(
        nullable=True, description="Of the frames that are scored, as their files say: `lossless`, `CRF 18`, `unknown`."
    )
    rollout: str = pa.Field(nullable=True, description="A digest of the real and the predicted frames.")
    height_px: pd.Int64Dtype = pa.Field(gt=0, nullable=True, description="Rows that the model returned.")
    chunks: list[str] = pa.Field(nullable=True, description="The cache keys of the chunks that it is made of.")
    real_image: str = pa.Field(nullable=True, description="The real final frame.")
    predicted_image: str = pa.Field(nullable=True, description="The predicted final frame.")
    error: str = pa.Field(nullable=True, description="Why there is no rollout.")

    class Config:
        name = "wm_rollouts"
        unique = KEYS


class WmFrameMetrics(_ByRollout):
    """One predicted frame, and the persistence baseline, against the real frame on one view."""

    view: str = pa.Field(description="Its name in `views`. Without that setting, `all`.")
    step: int = pa.Field(ge=1, description="Steps since the conditioning frame, which is never scored.")
    lpips: float = pa.Field(ge=0, description="LPIPS of the prediction. Lower is better.")
    lpips_persistence: float = pa.Field(ge=0, description="LPIPS of the last real frame that the model was given.")
    psnr: float = pa.Field(ge=0, le=100, description="PSNR of the prediction in dB, capped at 100.")
    psnr_persistence: float = pa.Field(ge=0, le=100, description="PSNR of the baseline.")
    ssim: float = pa.Field(ge=-1, le=1, description="SSIM of the prediction.")
    ssim_persistence: float = pa.Field(ge=-1, le=1, description="SSIM of the baseline.")
    lpips_net: str = pa.Field(isin=("alex", "vgg"), description="The LPIPS backbone. The two are not comparable.")

    class Config:
        name = "wm_frame_metrics"
        unique = [*KEYS, "view", "step"]


class WmHorizon(Table):
    """One condition at the last step of one chunk, as means over episodes. Seeds and views are averaged first."""

    model: str = _model()
    n: int = pa.Field(ge=1, description="Chunks imagined before a real frame is fed in again.")
    step: int = pa.Field(ge=1, description="The chunk's last step.")
    horizon_s: float = pa.Field(gt=0, description="Seconds imagined since the last real frame.")
    n_episodes: int = count("Episodes in the means.")
    n_failed: int = count("Episodes left out because no rollout of theirs was made.")
    lpips: float = pa.Field(ge=0, description="Mean LPIPS of the prediction.")
    lpips_ci_low: float = pa.Field(ge=0, nullable=True, description="Lower bound of its 95% interval.")
    lpips_ci_high: float = pa.Field(ge=0, nullable=True, description="Upper bound of its 95% interval.")
    lpips_persistence: float = pa.Field(ge=0, description="Mean LPIPS of the baseline.")
    improvement: float = pa.Field(le=1, nullable=True, description="(persistence − model) / persistence.")
    ci_low: float = pa.Field(
        nullable=True, description="Lower bound of its paired 95% interval over episodes. Blank if they give none."
    )
    ci_high: float = pa.Field(le=1, nullable=True, description="Upper bound of that interval.")
    psnr: float = pa.Field(description="Mean PSNR of the prediction in dB.")
    psnr_persistence: float = pa.Field(description="Mean PSNR of the baseline.")
    ssim: float = pa.Field(description="Mean SSIM of the prediction.")
    ssim_persistence: float = pa.Field(description="Mean SSIM of the baseline.")
    lpips_net: str = pa.Field(description="The LPIPS backbone.")

    class Config:
        name = "wm_horizon"
        unique = ["model", "n", "step"]


class WmViews(Table):
    """One model, condition, view and metric, as the mean over episodes of their means over all steps."""

    model: str = _model()
    n: int = pa.Field(ge=1, description="Chunks imagined before a real frame is fed in again.")
    view: str = pa.Field(description="Its name in `views`.")
    metric: str = pa.Field(isin=FRAME_METRICS, description="What is measured.")
    n_episodes: int = count("Episodes in the means.")
    mean: float = pa.Field(description="The prediction's mean.")
    ci_low: float = pa.Field(nullable=True, description="Lower bound of its 95% interval over episodes.")
    ci_high: float = pa.Field(nullable=True, description="Upper bound of that interval.")
    persistence: float = pa.Field(description="The baseline's mean.")

    class Config:
        name = "wm_views"
        unique = ["model", "n", "view", "metric"]


class WmComparison(Table):
    """Two models under one condition and metric, on the episodes that both have."""

    n: int = pa.Field(ge=1, description="Chunks imagined before a real frame is fed in again.")
    metric: str = pa.Field(isin=(*FRAME_METRICS, *VERDICT_METRICS), description="What is compared.")
    model_a: str = pa.Field(description="The model that `models` lists first.")
    model_b: str = pa.Field(description="The other.")
    n_episodes: int = count("Episodes that both have.")
    n_only_a: int = count("Episodes left out because only A has them.")
    n_only_b: int = count("Episodes left out because only B has them.")
    n_unpaired: int = count("All the selected episodes that are left out, including those that neither has.")
    mean_a: float = pa.Field(nullable=True, description="A's mean on the episodes that both have.")
    mean_b: float = pa.Field(nullable=True, description="B's mean on them.")
    gap: float = pa.Field(nullable=True, description="mean_a − mean_b.")
    ci_low: float = pa.Field(nullable=True, description="Lower bound of its 95% interval, which is not corrected.")
    ci_high: float = pa.Field(nullable=True, description="Upper bound of that interval.")
    p_value: float = share("A paired t-test on episode means, or for verdicts an exact sign-flip test.", nullable=True)
    p_holm: float = share("With Holm's correction over all the rows of this table that have a test.", nullable=True)
    better: str = pa.Field(nullable=True, metadata=NAME, description="The model shown to be better. Blank: undecided.")

    class Config:
        name = "wm_comparison"
        unique = ["n", "metric", "model_a", "model_b"]


class WmSeedSpread(Table):
    """How far the seeds of one episode and condition end from each other. It needs no real future frame."""

    model: str = _model()
    episode_id: str = pa.Field(description="The episode.")
    n: int = pa.Field(ge=1, description="Chunks imagined before a real frame is fed in again.")
    n_seeds: int = count("Seeds that gave a rollout.")
    spread: float = pa.Field(ge=0, nullable=True, description="Mean LPIPS between their final frames, pair by pair.")
    lpips_net: str = pa.Field(description="The LPIPS backbone.")

    class Config:
        name = "wm_seed_spread"
        unique = ["model", "episode_id", "n"]


class WmSeedSignal(Table):
    """How well the spread between seeds picks out one kind of failure under one condition."""

    model: str = _model()
    n: int = pa.Field(ge=1, description="Chunks imagined before a real frame is fed in again.")
    target: str = pa.Field(
        isin=("episode_failed", "model_wrong"),
        description="The real episode failed, or some seed's verdict is not a match.",
    )
    n_positive: int = count("Episodes of that kind.")
    n_negative: int = count("Episodes not of that kind.")
    n_unknown: int = count("Episodes left out, for want of two rollouts or of the verdicts that would tell.")
    spread_positive: float = pa.Field(nullable=True, description="Mean spread over the former.")
    spread_negative: float = pa.Field(nullable=True, description="Mean spread over the latter.")
    auroc: float = share("The chance that one of the former has the larger spread. 0.5 is no signal.", nullable=True)
    ci_low: float = _low()
    ci_high: float = _high()

    class Config:
        name = "wm_seed_signal"
        unique = ["model", "n", "target"]


class WmControl(Table):
    """One episode replayed with another's actions, under the longest condition and the first seed."""

    model: str = _model()
    episode_id: str = pa.Field(description="The episode whose real frames the model was given.")
    actions_from: str = pa.Field(description="The episode whose actions it was given.")
    lpips: float = pa.Field(ge=0, nullable=True, description="Mean LPIPS at chunk ends, with its own actions.")
    lpips_swapped: float = pa.Field(ge=0, nullable=True, description="The same with the other episode's actions.")
    lpips_net: str = pa.Field(description="The LPIPS backbone.")
    error: str = pa.Field(nullable=True, description="Why one of the two is missing.")

    class Config:
        name = "wm_control"
        unique = ["model", "episode_id"]


class WmVideos(Table):
    """One model's video of one episode: the real window and each condition side by side."""

    model: str = _model()
    episode_id: str = pa.Field(description="The episode.")
    video: str = pa.Field(description="The MP4 of the first seed.")
    seed_videos: list[str] = pa.Field(description="The same for each of `seeds`. Empty text where it has no rollout.")
    models_video: str = pa.Field(
        nullable=True, description="With several models: a panel each, under the longest condition and the first seed."
    )

    class Config:
        name = "wm_videos"
        unique = ["model", "episode_id"]


class WmJudged(_ByRollout):
    """A vision-language model's verdict on one rollout. These are machine labels."""

    verdict: str = pa.Field(isin=VERDICTS, nullable=True, description="Blank where no valid reply came.")
    reason: str = pa.Field(nullable=True, description="The judge's reason.")
    error: str = pa.Field(nullable=True, description="Why the rollout is unjudged.")

    class Config:
        name = "wm_judged"
        unique = KEYS


class WmVerdicts(_ByRollout):
    """One planned rollout, and the verdict on its final state that the summary uses."""

    steps: int = _steps()
    success: pd.BooleanDtype = _success()
    dynamic: pd.BooleanDtype = pa.Field(nullable=True, description="Whether its scene changes. Blank if unknown.")
    rollout: str = pa.Field(nullable=True, description="The rollout's digest. Blank without one.")
    status: str = pa.Field(
        isin=("judged", "tied", "unjudged", "failed"),
        description="`tied`: as many raters say `match` as do not. `failed`: no rollout.",
    )
    verdict: str = pa.Field(
        isin=(*VERDICTS, NO_MATCH),
        nullable=True,
        description="Blank unless the status is `judged`. `no_match`: it is none, and raters are split on why.",
    )
    source: str = pa.Field(
        isin=SOURCES, nullable=True, description="People's labels, else a model's dropped labels, else the judge."
    )
    readings: list[str] = pa.Field(nullable=True, description="The verdict, or those that raters are split between.")

    class Config:
        name = "wm_verdicts"
        unique = KEYS


class WmSummary(Table):
    """One condition's verdicts. Counts are of rollouts, which with one seed are episodes."""

    model: str = _model()
    n: int = pa.Field(ge=1, description="Chunks imagined before a real frame is fed in again.")
    horizon_s: float = pa.Field(gt=0, description="Seconds for which the final frame, which is judged, was imagined.")
    source: str = pa.Field(isin=(*SOURCES, "mixed", "none"), description="Where the verdicts came from.")
    n_planned: int = count("Rollouts planned: judged, unjudged and failed.")
    n_judged: int = count("Rollouts with a verdict or a tie.")
    n_tied: int = count("Ties among them. A tie stays in each denominator, and the intervals hold either way.")
    n_unjudged: int = count("Rollouts with no verdict.")
    n_failed: int = count("Rollouts that could not be made.")
    n_human: int = count("Verdicts that people gave. The others are machine labels.")
    n_episodes: int = count("Episodes with a verdict.")
    n_match: int = count("Verdicts that are `match`.")
    n_no_outcome: int = count("Verdicts on episodes without `success`. No rate that needs an outcome has them.")
    n_failures: int = count("Verdicts on failed episodes.")
    n_failure_match: int = count("Matches among them.")
    n_successes: int = count("Verdicts on successful episodes.")
    n_success_match: int = count("Matches among them.")
    n_decidable: int = count("Verdicts other than `object_lost`.")
    n_failure_decidable: int = count("Those of them on failed episodes.")
    n_false_success: int = count("`over_commit` on a failed episode.")
    n_detected: int = count("Failed episodes drawn as failed: `match` or `under_commit`.")
    n_flagged: int = count("All that are drawn as failed: those, and `under_commit` on a success.")
    state_match: float = share("n_match / n_judged.", nullable=True)
    state_match_ci_low: float = _low()
    state_match_ci_high: float = _high()
    outcome_accuracy: float = share("n_match / n_decidable.", nullable=True)
    outcome_accuracy_ci_low: float = _low()
    outcome_accuracy_ci_high: float = _high()
    failure_match: float = share("n_failure_match / n_failures.", nullable=True)
    failure_match_ci_low: float = _low()
    failure_match_ci_high: float = _high()
    success_match: float = share("n_success_match / n_successes.", nullable=True)
    success_match_ci_low: float = _low()
    success_match_ci_high: float = _high()
    failure_accuracy: float = share(
        "Outcome accuracy on failed episodes: n_failure_match / n_failure_decidable.", nullable=True
    )
    failure_accuracy_ci_low: float = _low()
    failure_accuracy_ci_high: float = _high()
    false_success_rate: float = share("n_false_success / n_failures.", nullable=True)
    false_success_rate_ci_low: float = _low()
    false_success_rate_ci_high: float = _high()
    precision: float = share("As a failure detector: n_detected / n_flagged.", nullable=True)
    precision_ci_low: float = _low()
    precision_ci_high: float = _high()
    recall: float = share("As a failure detector: n_detected / n_failure_decidable.", nullable=True)
    recall_ci_low: float = _low()
    recall_ci_high: float = _high()
    trust_ci_low: float = share(
        "Lower 95% bound of outcome accuracy if every rollout but the matches is wrong.", nullable=True
    )
    trust_ci_high: float = share("Its upper bound if every tied, unjudged or failed rollout is a match.", nullable=True)

    class Config:
        name = "wm_summary"
        unique = ["model", "n"]


class WmSummaryDynamic(WmSummary):
    """`wm_summary` with only those failures in which the scene changes. Successes stay, since precision needs them."""

    n_static: int = count("Rollouts of failed episodes left out as static.")
    n_motion_unknown: int = count("Rollouts of failed episodes left out because nothing says whether they are.")

    class Config:
        name = "wm_summary_dynamic"
        unique = ["model", "n"]


class WmReview(Answer):
    """One answer on a rollout: each dropped verdict, and the judge's verdict of each rollout that has one."""

    episode_id: str = pa.Field(description="The episode.")
    n: pd.Int64Dtype = pa.Field(description="Chunks imagined before a real frame is fed in again.")
    seed: pd.Int64Dtype = pa.Field(description="The rollout's seed.")
    model: str = pa.Field(description="The rollout's model. Empty if the label does not say, and nothing else does.")
    verdict: str = pa.Field(description="The answer.")

    class Config:
        name = "wm_review"
