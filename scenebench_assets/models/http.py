"""Calls to a model server that the user named: time-outs, retries, and giving up on one that is down."""

import os
import re
import threading
import time
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from typing import Annotated, Any, Literal, Self

import httpx
import tenacity
from pydantic import AfterValidator, Field

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.settings import Settings

_GIVE_UP_AFTER = 3
_LONGEST_WAIT_S = 120.0
_SHORTEST_KEY = 8


def _plain_address(url: str) -> str:
    try:
        parts = httpx.URL(url)
    except httpx.InvalidURL:
        parts = httpx.URL()
    if parts.scheme not in ("http", "https") or not parts.host or (parts.port or 0) > 65535:
        raise ValueError("this must be an address that starts with http:// or https://")
    if parts.userinfo or parts.query or parts.fragment:
        raise ValueError("the address is recorded with the tables, so it may hold no password or query")
    return url.rstrip("/")


class ServerSettings(Settings):
    """A server that the user runs or rents."""

    url: Annotated[str, AfterValidator(_plain_address)]
    """Its address. There is no default, and redirects are not followed."""
    model: str = Field(min_length=1)
    """The model's name on that server."""
    on_new_url: Literal["stop", "keep", "ask_again"] = "stop"
    """What to do when `url` is not the server whose answers are cached under `model`: stop before any request, keep
    those answers as this server's, or ask again for them all."""
    api_key_env: str | None = Field(None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The name of the environment variable that holds the key. Without it no key is sent."""
    timeout_s: float = Field(300, gt=0)
    """How long one request may go unanswered."""
    retries: int = Field(5, ge=0, le=20)
    """Further tries after a time-out, a lost connection, 408, 429 or 5xx."""
    retry_wait_s: float = Field(1, ge=0)
    """The wait before the first retry. It doubles each time, and a longer `Retry-After` takes its place."""
    concurrency: int = Field(4, ge=1, le=512)
    """Requests under way at once."""


class ServerError(Exception):
    """A request that failed every time it was tried. The message names no host and holds no key."""


class Server:
    """One client for all the threads of a run.

    Once three requests in a row have used up their retries, the server counts as down and the rest fail at once.
    Where it answered 500, the requests themselves may be the cause, so each of the rest still gets one try.
    """

    def __init__(self, settings: ServerSettings) -> None:
        self._settings, key = settings, _key(settings.api_key_env)
        self._client = httpx.Client(
            base_url=settings.url,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=httpx.Timeout(settings.timeout_s, connect=min(settings.timeout_s, 10)),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=settings.concurrency),
            # A proxy from the environment would read plain HTTP, key and all. It only tunnels HTTPS.
            trust_env=settings.url.lower().startswith("https"),
        )
        self._secret = _spellings(key) if key else None
        self._lock = threading.Lock()
        self._failed_in_a_row = 0
        self.down: str | None = None
        """Why no more requests are sent."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def request(
        self, method: str, path: str, *, final: Callable[[httpx.Response], bool] = lambda _: False, **options: Any
    ) -> httpx.Response:
        """The first response that a retry would not mend, 3xx and 4xx included, or that `final` accepts.

        `options` are those of httpx. Raises `ServerError` when the tries run out.
        """
        if self.down:
            raise ServerError(f"not sent, as the server is down ({self.down})")
        tries = 1 if self._failed_in_a_row >= _GIVE_UP_AFTER else 1 + self._settings.retries
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(httpx.RequestError)
            | tenacity.retry_if_result(lambda response: _transient(response) and not final(response)),
            stop=tenacity.stop_after_attempt(tries),
            wait=self._wait,
        )
        try:
            response = retrying(self._client.request, method, path, **options)
        except tenacity.RetryError as error:
            raise self._give_up(error.last_attempt) from None
        self._failed_in_a_row = 0
        return response

    def redact(self, text: str) -> str:
        """Text from the server without the key, which some echo."""
        return self._secret.sub("[key]", text) if self._secret else text

    def describe(self, response: httpx.Response) -> str:
        """A refusal in one line. A 401 or 403 quotes part of the key, and a redirect names a host."""
        quiet = response.status_code in (401, 403) or response.status_code < 400
        body = "" if quiet else " ".join(self.redact(response.text).split())[:300]
        return f"HTTP {response.status_code} {body}".strip()

    def _wait(self, state: tenacity.RetryCallState) -> float:
        first = self._settings.retry_wait_s
        backoff = (tenacity.wait_exponential(first) + tenacity.wait_random(0, first))(state)
        answered = state.outcome is not None and not state.outcome.failed
        asked = _retry_after(state.outcome.result()) if state.outcome and answered else 0
        return min(max(backoff, asked), _LONGEST_WAIT_S)

    def _give_up(self, attempt: tenacity.Future) -> ServerError:
        problem = f"no answer: {type(attempt.exception()).__name__}" if attempt.failed else None
        problem = problem or self.describe(attempt.result())
        with self._lock:
            self._failed_in_a_row += 1
            if self._failed_in_a_row >= _GIVE_UP_AFTER and (attempt.failed or attempt.result().status_code != 500):
                self.down = problem
        return ServerError(problem)


def _key(variable: str | None) -> str | None:
    if variable is None:
        return None
    key = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[!-~]+", key):
        problem = "holds spaces or characters that no key has" if key else "is not set"
        raise InputError(f"the environment variable that `api_key_env` names {problem}")
    return key


def _transient(response: httpx.Response) -> bool:
    return response.status_code in (408, 429) or response.is_server_error


def _retry_after(response: httpx.Response) -> float:
    """The header is either seconds or a date."""
    header = response.headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", header, re.ASCII):
        return float(header)
    date = parsedate_tz(header)
    return mktime_tz(date) - time.time() if date and date[0] <= 9999 else 0


def _spellings(key: str) -> re.Pattern[str]:
    """Matches a key however JSON, or JSON inside JSON, escapes it."""
    # A placeholder such as EMPTY or 1 also occurs in honest replies.
    secret = key if len(key) >= _SHORTEST_KEY else f"Bearer {key}"
    return re.compile("".join(rf"(?:\\{{0,3}}{re.escape(char)}|\\{{1,3}}u(?i:{ord(char):04x}))" for char in secret))
