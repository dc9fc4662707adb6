"""vLLM-Omni 0.30's video job API on loopback, for Cosmos3 forward dynamics.

Routes, statuses and bodies follow that server. Where it would pad, cut or default without a word, this refuses.
"""

import email
import io
import json
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image

from scenebench_assets.world_model.footage import encode_losslessly

MODEL = "nvidia/Cosmos3-Nano"
NUMBERS = {"num_frames": 17, "num_inference_steps": 30, "guidance_scale": 1.0, "flow_shift": 10.0}
EXTRA = {
    "action_mode": "forward_dynamics",
    "domain_name": "droid_lerobot",
    "action_chunk_size": 16,
    "image_size": 480,
    "view_point": "concat_view",
    "video_codec_options": {"crf": "0"},
}


@dataclass
class Job:
    fields: dict
    extra: dict
    image: np.ndarray
    fate: object
    polls: int = 0


def shifted(job):
    """17 frames that slide sideways as the actions say. Like the server, this resizes to whole blocks of 16."""
    size = [int(side) // 16 * 16 for side in job.fields["size"].split("x")]
    image = np.asarray(Image.fromarray(job.image).resize(size, Image.Resampling.LANCZOS))
    moves = np.cumsum([0, *np.round(3 * np.array(job.extra["action"])[:, 0])]).astype(int)
    return encode_losslessly([np.roll(image, move, axis=1) for move in moves])


class CosmosDouble:
    """`fates` are those of the first jobs: an HTTP status to fail with, `forgotten`, `stuck`, or a reply's bytes.

    `hiccups` are statuses that the next requests get, whatever they ask. 0 drops the connection.
    `refuses` has the statuses that the next requests to `DELETE`, or for `content`, get.
    """

    def __init__(self, fates=(), hiccups=(), **refuses):
        self.refuses = refuses
        self.fates, self.hiccups = list(fates), list(hiccups)
        self.submitted, self.jobs, self.refusals, self.most_open = [], {}, [], 0
        self._lock = threading.Lock()

    def settings(self, **others):
        url = f"http://127.0.0.1:{self._server.server_port}"
        return {"kind": "cosmos", "url": url, "retry_wait_s": 0, "poll_s": 0.01, **others}

    def __enter__(self):
        double = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                double.authorization = self.headers["Authorization"]
                with double._lock:
                    status, reply = double._route(self.command, self.path, self.headers["Content-Type"], body)
                content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
                if status:
                    with suppress(ConnectionError):
                        self.send_response(status)
                        self.send_header("Content-Length", str(len(content)))
                        self.end_headers()
                        self.wfile.write(content)

            do_GET = do_POST = do_DELETE = answer

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _route(self, method, path, content_type, body):
        if self.hiccups:
            return self.hiccups.pop(0), {"detail": "busy"}
        if (method, path) == ("POST", "/v1/videos"):
            try:
                return self._submit(content_type, body)
            except (AssertionError, KeyError, ValueError) as error:
                self.refusals.append(repr(error))
                return 400, {"detail": str(error)}
        name, _, rest = path.removeprefix("/v1/videos/").partition("/")
        if (job := self.jobs.get(name)) is None:
            return 404, {"detail": "Video not found"}
        if statuses := self.refuses.get(rest or method):
            return statuses.pop(0), {"detail": "not now"}
        if method == "DELETE":
            del self.jobs[name]
            return 200, {"id": name, "deleted": True, "object": "video.deleted"}
        if rest == "content":
            if isinstance(job.fate, int):
                return 422, {"detail": "Video generation failed. Check job status for error details."}
            if job.polls < 2 or job.fate == "stuck":
                return 404, {"detail": "Generation is still in-progress"}
            return 200, job.fate if isinstance(job.fate, bytes) else shifted(job)
        job.polls += 1
        if job.polls < 2 or job.fate == "stuck":
            return 200, _record(name, "in_progress")
        if isinstance(job.fate, int):
            return job.fate, _record(name, "failed", {"code": job.fate, "message": "the engine said no"})
        return 200, _record(name, "completed")

    def _submit(self, content_type, body):
        message = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
        assert message.is_multipart()
        parts = {part.get_param("name", header="content-disposition"): part for part in message.get_payload()}
        assert parts["input_reference"].get_filename()
        image = np.asarray(Image.open(io.BytesIO(parts.pop("input_reference").get_payload(decode=True))))
        fields = {name: part.get_payload(decode=True).decode() for name, part in parts.items()}
        assert set(fields) - {"model"} == {*NUMBERS, "prompt", "fps", "size", "seed", "extra_params"}
        assert fields.get("model", MODEL) == MODEL, "Model mismatch"
        assert fields["prompt"] and float(fields["fps"]) >= 1
        assert {name: float(fields[name]) for name in NUMBERS} == NUMBERS and int(fields["seed"]) >= 0
        assert fields["size"] == f"{image.shape[1]}x{image.shape[0]}"
        extra = json.loads(fields["extra_params"])
        assert {name: value for name, value in extra.items() if name not in ("action", "guardrails")} == EXTRA
        assert np.shape(extra["action"]) == (16, 10) and np.abs(extra["action"]).max() <= 1
        name, job = (
            f"video_gen_{uuid.uuid4().hex}",
            Job(fields, extra, image, self.fates.pop(0) if self.fates else None),
        )
        self.submitted.append(job)
        if job.fate != "forgotten":
            self.jobs[name] = job
        self.most_open = max(self.most_open, len(self.jobs))
        return 200, _record(name, "queued")


def _record(name, status, error=None):
    return {"id": name, "object": "video", "model": MODEL, "status": status, "progress": 0, "error": error}
