import json
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
import tenacity
from pydantic import BaseModel

from scenebench_assets.core.cache import Cache
from scenebench_assets.models.judge import Judge, JudgeSettings

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


class Colour(BaseModel):
    colour: str


@pytest.fixture
def url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        MODEL,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    log = tmp_path / "server.log"
    with (
        log.open("w") as output,
        subprocess.Popen([*command, "--dtype", "float32"], stdout=output, stderr=output) as server,
    ):
        try:
            refused = tenacity.retry_if_exception_type(httpx.TransportError)
            for attempt in tenacity.Retrying(
                retry=refused, wait=tenacity.wait_fixed(1), stop=tenacity.stop_after_delay(400)
            ):
                with attempt:
                    assert server.poll() is None, log.read_text()
                    httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.mark.slow
def test_a_real_server_takes_the_request_with_its_frame(url, tmp_path):
    parameters = {"temperature": 0, "max_tokens": 32}
    settings = JudgeSettings(url=url, model=MODEL, attempts=1, retries=0, timeout_s=600, parameters=parameters)
    frame = np.full((64, 64, 3), (0, 0, 230), np.uint8)
    with Judge(settings, Cache(tmp_path)) as judge:
        judgement = judge.ask([frame, 'What colour is this picture? Answer like {"colour": "red"}.'], Colour)
    assert len(judgement.raw) == 1, judgement.error
    completion = json.loads(judgement.raw[0])
    print(completion)
    assert completion["choices"][0]["message"]["content"]
    # The text is under 150 tokens, so the rest are the frame's.
    assert completion["usage"]["prompt_tokens"] > 300
    # This server does not enforce the schema, and so small a model may miss it. That must give no verdict.
    assert judgement.error is None if judgement.reply else judgement.error.startswith("malformed reply")
