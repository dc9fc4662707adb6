"""An OpenAI-compatible chat endpoint on loopback that is as strict about requests as the real API."""

import base64
import io
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image


@dataclass
class Raw:
    """A response as it goes on the wire. Status 0 drops the connection instead."""

    status: int = 200
    body: str = ""
    headers: dict = field(default_factory=dict)


def completion(content, finish_reason="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    choices = [{"index": 0, "message": message, "finish_reason": finish_reason}]
    return Raw(body=json.dumps({"id": "chatcmpl-1", "object": "chat.completion", "choices": choices}))


@dataclass
class Asked:
    body: dict
    authorization: str | None

    def _parts(self, kind):
        return [part[kind] for message in self.body["messages"] for part in message["content"] if part["type"] == kind]

    @property
    def text(self):
        return "\n".join(self._parts("text"))

    @property
    def images(self):
        encoded = [part["url"].removeprefix("data:image/jpeg;base64,") for part in self._parts("image_url")]
        return [np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))) for data in encoded]


class JudgeDouble:
    """`answer(asked)` returns a dict (the structured reply), a str (the content) or a `Raw`."""

    def __init__(self, answer, port=0):
        self.answer, self.port, self.asked, self.most_at_once = answer, port, [], 0
        self._open, self._lock = 0, threading.Lock()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    def settings(self, **others):
        return {"url": self.url, "model": "double", "retry_wait_s": 0, **others}

    def __enter__(self):
        double = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                raw = double._respond(self.path, Asked(body, self.headers["Authorization"]))
                if raw.status:
                    with suppress(ConnectionError):
                        self.send_response(raw.status)
                        for name, value in {"Content-Length": len(raw.body.encode()), **raw.headers}.items():
                            self.send_header(name, str(value))
                        self.end_headers()
                        self.wfile.write(raw.body.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _respond(self, path, asked):
        if path != "/v1/chat/completions":
            return Raw(404, '{"error": {"message": "Invalid URL"}}')
        schema = asked.body["response_format"]["json_schema"]["schema"]
        if schema.get("additionalProperties") is not False or set(schema["required"]) != set(schema["properties"]):
            return Raw(400, '{"error": {"message": "Invalid schema for response_format"}}')
        with self._lock:
            self.asked.append(asked)
            self._open += 1
            self.most_at_once = max(self.most_at_once, self._open)
        try:
            given = self.answer(asked)
        finally:
            with self._lock:
                self._open -= 1
        return given if isinstance(given, Raw) else completion(given if isinstance(given, str) else json.dumps(given))
