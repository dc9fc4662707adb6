"""A vision-language model behind an OpenAI-compatible chat endpoint, asked for replies of a given shape."""

import base64
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, JsonValue, ValidationError, field_validator

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError
from scenebench_assets.models.http import Server, ServerError, ServerSettings

type Part = str | bytes | np.ndarray
"""Text, a JPEG file's bytes, or an RGB frame."""


class JudgeSettings(ServerSettings):
    """A vision-language judge. `url` is the API's base, which usually ends in `/v1`."""

    model: str = Field(min_length=1)
    """The model's name on that server. Replies are cached under it, so give another checkpoint another name."""
    attempts: int = Field(3, ge=1, le=10)
    """Replies asked for before a case whose replies are all malformed is left unjudged."""
    image_px: int = Field(512, ge=32, le=4096)
    """Frames are shrunk to this many pixels on their longer side."""
    parameters: dict[str, JsonValue] = {}
    """More fields for each request, such as `temperature` or `max_completion_tokens`. Models differ in which they
    accept, so none is sent unasked."""

    @field_validator("parameters")
    @classmethod
    def _leave_the_question_alone(cls, parameters: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted(set(parameters) & {"model", "messages", "stream", "n", "api_key"}):
            raise ValueError(f"`{taken[0]}` cannot be set here")
        return parameters


@dataclass(frozen=True)
class Judgement[Reply: BaseModel]:
    reply: Reply | None
    """None where the case is unjudged. The next run asks again, so a table that holds one is not reusable."""
    error: str | None
    raw: Sequence[str]
    """The body of every reply to this request, malformed ones too, oldest first."""


class Judge:
    """Safe to share between threads: call `ask` through `WorkContext.requests`, with `settings.concurrency`."""

    def __init__(self, settings: JudgeSettings, cache: Cache) -> None:
        self.settings = settings
        self.server = Server(settings)
        self._cache = cache

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.server.__exit__()

    def ask[Reply: BaseModel](
        self, parts: Sequence[Part], shape: type[Reply], check: Callable[[Reply], None] = lambda _: None
    ) -> Judgement[Reply]:
        """Ask one question, unless the cache holds a valid reply to it.

        `shape` is a flat model without defaults. `check` raises `ValueError` for a reply that fits the shape and is
        still invalid. Raises `InputError` only for what no request can survive: a wrong key, address, model or
        parameter.
        """
        body = self._body(parts, shape)
        key = digest(body)
        raw: list[str] = self._cache.get_json(key) or []
        reply, error = _read(raw[-1], shape, check) if raw else (None, None)
        for _ in range(0 if reply else self.settings.attempts):
            try:
                raw.append(self._send(_corrected(body, error)))
            except ServerError as failure:
                return Judgement(None, str(failure), raw)
            self._cache.put_json(key, raw)
            reply, error = _read(raw[-1], shape, check)
            if reply:
                break
        return Judgement(reply, error and f"malformed reply: {error}", raw)

    def has_answered(self, parts: Sequence[Part], shape: type[BaseModel]) -> bool:
        """Whether the cache holds a valid reply to this question."""
        raw = self._cache.get_json(digest(self._body(parts, shape)))
        return bool(raw) and _read(raw[-1], shape, lambda _: None)[0] is not None

    def _body(self, parts: Sequence[Part], shape: type[BaseModel]) -> dict[str, Any]:
        # Strict mode wants every property required, and no other allowed.
        schema = shape.model_json_schema() | {"required": list(shape.model_fields), "additionalProperties": False}
        # Some servers ignore `response_format`, so the question carries the schema too.
        closing = f"Reply with one JSON object that fits this schema, and nothing else: {json.dumps(schema)}"
        return {
            "model": self.settings.model,
            "messages": [{"role": "user", "content": [self._content(part) for part in (*parts, closing)]}],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": True, "schema": schema},
            },
            **self.settings.parameters,
        }

    def _content(self, part: Part) -> dict[str, Any]:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        image = part if isinstance(part, bytes) else jpeg(part, self.settings.image_px)
        return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(image).decode()}"}}

    def _send(self, body: dict[str, Any]) -> str:
        response = self.server.request("POST", "chat/completions", json=body)
        if response.is_success:
            return self.server.redact(response.text)
        problem = self.server.describe(response)
        if response.status_code in (401, 403):
            raise InputError(f"the judge refused the key ({problem}). Check the variable that `api_key_env` names")
        if response.status_code in (404, 405) or response.status_code < 400:
            raise InputError(f"the judge answered {problem}. Check `model`, and `url`, which usually ends in /v1")
        if (field := _refused_field(response.text)) in body.keys() - {"messages"}:
            raise InputError(f"the judge does not take this `{field}` ({problem}). Check `model` and `parameters`")
        raise ServerError(problem)


def jpeg(frame: np.ndarray, longest_px: int) -> bytes:
    image = Image.fromarray(frame)
    image.thumbnail((longest_px, longest_px))
    image.save(encoded := io.BytesIO(), "JPEG", quality=85)
    return encoded.getvalue()


def _corrected(body: dict[str, Any], error: str | None) -> dict[str, Any]:
    """At temperature 0 the same question would get the same reply, so a retry says what was wrong."""
    if error is None:
        return body
    note = {"type": "text", "text": f"An earlier reply could not be used ({error})."}
    return body | {"messages": [{"role": "user", "content": [*body["messages"][0]["content"], note]}]}


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


def _refused_field(raw: str) -> str | None:
    """The request field that an OpenAI error blames, as reasoning models do `temperature` and `max_tokens`."""
    try:
        return str(json.loads(raw)["error"]["param"])
    except ValueError, LookupError, TypeError, RecursionError:
        return None


def _read[Reply: BaseModel](
    raw: str, shape: type[Reply], check: Callable[[Reply], None]
) -> tuple[Reply | None, str | None]:
    """The reply in a response's body, or what is wrong with it."""
    try:
        choice = _Completion.model_validate_json(raw).choices[0]
        if choice.message.refusal:
            return None, "the model refused"
        if choice.finish_reason in ("length", "content_filter"):
            return None, f"it was cut short, with finish_reason {choice.finish_reason}"
        if not (text := (choice.message.content or "").rpartition("</think>")[2].strip()):
            return None, "it was empty"
        # Where a server ignores `response_format`, a fence or a sentence may surround the object. Two do not parse.
        reply = shape.model_validate_json(text[max(text.find("{"), 0) : text.rfind("}") + 1], strict=True)
        check(reply)
    except ValidationError as error:
        first = error.errors()[0]
        return None, " ".join([*map(str, first["loc"]), first["msg"]])
    except ValueError as error:
        return None, str(error)
    return reply, None
