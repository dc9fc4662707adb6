"""Cosmos3 forward dynamics, on the job API of a vLLM-Omni server."""

import io
import json
import threading
import time
from contextlib import suppress
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx
import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, ValidationError, model_validator

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest
from scenebench_assets.models.http import Server, ServerError, ServerSettings

CHUNK = 16
SIZE = (640, 540)
# The server would squeeze 540 rows into a multiple of 16, out of line with the real frames. They are cut here instead.
_ROWS_SENT = 528
_DELETE_ROUNDS = 4
_PROMPT_WITHOUT_TEXT = "A robot arm manipulates objects on a table."


class CosmosSettings(ServerSettings):
    """Cosmos3 forward dynamics on a vLLM-Omni server. `url` is its address, such as `http://127.0.0.1:8000`."""

    kind: Literal["cosmos"]
    """Chooses this backend."""
    model: str = Field("nvidia/Cosmos3-Nano", min_length=1)
    """The name that the server was started with. It refuses any other, and chunks are cached under this one."""
    actions: Literal["normalized", "raw"] = "normalized"
    """What the checkpoint was trained on. NVIDIA's recipe for post-training uses raw actions."""
    prompt: Literal["text", "json"] = "text"
    """The form that it was trained to read the instruction in. That recipe uses JSON."""
    framing: str | None = None
    """For a JSON prompt: the description of the cameras in the prompts that the checkpoint was trained on."""
    trained_fps: float = Field(15, gt=0)
    """The steps a second that it was trained on. Any other `fps` is refused."""
    version: str = ""
    """Change this text to have chunks made again, such as those that were stored after a lossy encoding."""
    guardrails: bool | None = None
    """Sent only if set. The server's own default is on, which may block a prompt or blur faces."""
    job_timeout_s: float = Field(1800, gt=0)
    """How long one chunk may stay queued or in progress."""
    job_attempts: int = Field(3, ge=1, le=10)
    """Times that a chunk is submitted if its job fails on the server, is forgotten or runs out of time."""
    poll_s: float = Field(1, gt=0)
    """The longest wait between two looks at a job."""

    @model_validator(mode="after")
    def _framed(self) -> Self:
        if (self.prompt == "json") != bool(self.framing):
            raise ValueError('`prompt = "json"` and `framing`, the description of the cameras in it, go together')
        return self


class _Problem(BaseModel):
    message: str


class _Job(BaseModel):
    id: str
    status: Literal["queued", "in_progress", "completed", "failed"]
    error: _Problem | None = None


class _Lost(ServerError):
    """A job that gave no video, and might if it were submitted again."""


def form(
    settings: CosmosSettings, actions: np.ndarray, seed: int, text: str | None, fps: float, lossless: bool = True
) -> dict[str, str]:
    """A request's fields. All are sent, since the server's defaults are those of text-to-video."""
    if actions.shape != (CHUNK, 10):
        raise ValueError(f"the server would pad or cut actions of shape {actions.shape} without a word")
    extra: dict[str, Any] = {
        "action_mode": "forward_dynamics",
        "domain_name": "droid_lerobot",
        "action_chunk_size": CHUNK,
        "image_size": 480,
        "view_point": "concat_view",
        "action": actions.tolist(),
    }
    if lossless:
        # At the server's CRF 18, a perfect model would score an LPIPS of 0.04, and be chained from those frames.
        extra["video_codec_options"] = {"crf": "0"}
    if settings.guardrails is not None:
        extra["guardrails"] = settings.guardrails
    return {
        "model": settings.model,
        # The server takes an empty field for a missing one.
        "prompt": _prompt(settings, text or _PROMPT_WITHOUT_TEXT, fps),
        "num_frames": str(CHUNK + 1),
        "fps": f"{fps:g}",
        "size": f"{SIZE[0]}x{_ROWS_SENT}",
        "num_inference_steps": "30",
        "guidance_scale": "1.0",
        "flow_shift": "10.0",
        "seed": str(seed),
        "extra_params": json.dumps(extra),
    }


def _prompt(settings: CosmosSettings, text: str, fps: float) -> str:
    if settings.prompt == "text":
        return text
    seconds = (CHUNK + 1) / fps
    sentence = text if text.endswith((".", "!", "?")) else f"{text}."
    return json.dumps(
        {
            "cinematography": {"framing": settings.framing},
            "actions": [{"time": "0:00-{}:{:02d}".format(*divmod(round(seconds), 60)), "description": sentence}],
            "duration": f"{int(seconds)}s",
            "fps": float(fps),
            # Training pads the composite to this size, and names that.
            "resolution": {"H": 544, "W": 736},
            "aspect_ratio": "4,3",
        }
    )


class Cosmos:
    """Safe to share between threads. `jobs` remembers what was submitted, so that a killed run collects it."""

    def __init__(self, settings: CosmosSettings, server: Server, jobs: Cache) -> None:
        self._settings, self._server, self._jobs = settings, server, jobs
        self._videos = "videos" if settings.url.endswith("/v1") else "v1/videos"
        self._leftovers, self._lock = digest("leftovers", settings.url), threading.Lock()

    def generate(self, key: str, frame: np.ndarray, fields: dict[str, str]) -> bytes:
        """The MP4 of one chunk, whose frame 0 is the conditioning frame. Raises `ServerError`."""
        if submitted := self._jobs.get_json(key):
            with suppress(_Lost):
                return self._collect(key, submitted)
        for _ in range(self._settings.job_attempts - 1):
            with suppress(_Lost):
                return self._collect(key, self._submit(key, frame, fields))
        return self._collect(key, self._submit(key, frame, fields))

    def release(self, key: str) -> None:
        """Delete a chunk's job: the server keeps every video on its disk, and goes on with one that is abandoned."""
        if job := self._jobs.get_json(key):
            if not self._deleted(job):
                with self._lock:
                    self._jobs.put_json(self._leftovers, [*(self._jobs.get_json(self._leftovers) or ()), job])
            self._jobs.put_json(key, None)

    def delete_leftovers(self) -> int:
        """Try again the jobs that this run or an earlier one could not delete. Returns how many are still there."""
        if not (left := self._jobs.get_json(self._leftovers)):
            return 0
        for attempt in range(_DELETE_ROUNDS):
            time.sleep(attempt * self._settings.poll_s)
            self._jobs.put_json(self._leftovers, left := [job for job in left if not self._deleted(job)])
            if not left or self._server.down:
                break
        return len(left)

    def _deleted(self, job: str) -> bool:
        """The server answers 409 while it is still stopping a job."""
        try:
            response = self._server.request("DELETE", self._path(job), final=lambda _: True)
        except ServerError:
            return False
        return response.is_success or response.status_code == 404

    def _path(self, job: str) -> str:
        return f"{self._videos}/{quote(job, safe='')}"

    def _submit(self, key: str, frame: np.ndarray, fields: dict[str, str]) -> str:
        Image.fromarray(frame[:_ROWS_SENT]).save(png := io.BytesIO(), "PNG", compress_level=1)
        files = {"input_reference": ("frame.png", png.getvalue(), "image/png")}
        response = self._server.request("POST", self._videos, data=fields, files=files)
        if not response.is_success or (job := _job(response)) is None:
            raise ServerError(f"the server took no job: {self._server.describe(response)}")
        self._jobs.put_json(key, job.id)
        return job.id

    def _collect(self, key: str, job: str) -> bytes:
        if failure := self._wait(job):
            self.release(key)
            raise failure
        try:
            response = self._server.request("GET", f"{self._path(job)}/content")
        except ServerError:
            # A server that cannot be reached keeps the job, and the next run collects it.
            if self._deleted(job):
                self._jobs.put_json(key, None)
            raise
        if not response.is_success:
            self.release(key)
            raise _Lost(f"the job's video is gone: {self._server.describe(response)}")
        return response.content

    def _wait(self, job: str) -> ServerError | None:
        """Returns what ended the job. Raises for a server that cannot be reached, which may still be at work on it."""
        deadline, pause = time.monotonic() + self._settings.job_timeout_s, self._settings.poll_s / 64
        while time.monotonic() < deadline:
            # A failed job answers with an error status and the job itself.
            response = self._server.request("GET", self._path(job), final=lambda reply: _job(reply) is not None)
            if (state := _job(response)) is None:
                forgotten = response.status_code == 404
                return _Lost("the server forgot the job") if forgotten else ServerError(self._server.describe(response))
            if state.status == "completed":
                return None
            if state.status == "failed":
                reason = self._server.redact(state.error.message)[:300] if state.error else "no reason was given"
                problem = f"the job failed: {reason}"
                return ServerError(problem) if response.is_client_error else _Lost(problem)
            time.sleep(pause := min(2 * pause, self._settings.poll_s))
        return _Lost(f"the job was not done after {self._settings.job_timeout_s:g} s")


def _job(response: httpx.Response) -> _Job | None:
    try:
        return _Job.model_validate_json(response.content)
    except ValidationError:
        return None
