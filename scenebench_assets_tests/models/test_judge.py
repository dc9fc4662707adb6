import gzip
import json
import threading
import time
from email.utils import formatdate
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel, ValidationError

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.work import WorkContext
from scenebench_assets.models.judge import Judge, JudgeSettings
from scenebench_assets_tests.models.judge_double import JudgeDouble, Raw, completion

KEY = "sk-test/0123456789abcdef"
RED = {"colour": "red"}


class Colour(BaseModel):
    colour: Literal["red", "blue"]


def in_turn(*answers):
    remaining = iter(answers)
    return JudgeDouble(lambda _: next(remaining))


def ask_all(double, questions, folder=None, **settings):
    with Judge(JudgeSettings(**double.settings(**settings)), Cache(folder)) as judge:
        return list(
            WorkContext().requests(lambda text: judge.ask([text], Colour), questions, "", judge.settings.concurrency)
        )


def ask(double, folder=None, **settings):
    return ask_all(double, ["Which colour?"], folder, **settings)[0]


def test_a_question_carries_its_frames_schema_and_parameters_and_no_key_unasked(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with in_turn(RED) as double:
        settings = JudgeSettings(**double.settings(image_px=64, parameters={"temperature": 0}))
        judgement = Judge(settings, Cache()).ask(["Look", np.full((90, 160, 3), (250, 0, 0), np.uint8)], Colour)
    (asked,) = double.asked
    assert judgement.reply.colour == "red"
    assert asked.images[0].shape == (36, 64, 3) and asked.images[0][0, 0].argmax() == 0
    assert '"blue"' in asked.text and asked.body["temperature"] == 0 and asked.authorization is None


@pytest.mark.parametrize(
    "content",
    [
        '```json\n{"colour": "red"}\n```',
        '<think>{"colour": "blue"}?</think>\n{"colour": "red"}',
        'Here it is:\n```JSON\n{"colour": "red"}\n```\nThe whole frame has that colour.',
    ],
)
def test_a_fence_a_sentence_or_reasoning_around_the_reply_is_dropped(content):
    with in_turn(content) as double:
        assert ask(double).reply.colour == "red"


@pytest.mark.parametrize(
    ("malformed", "said"),
    [
        ("It is red.", "Invalid JSON"),
        ({"colour": "green"}, "colour Input should be"),
        ('{"colour": "red"} or {"colour": "blue"}', "Invalid JSON"),
        ("[" * 100_000, "Invalid JSON"),
        (completion(None), "empty"),
        (completion("  "), "empty"),
        (completion(None, refusal="I cannot help with that."), "refused"),
        (completion(json.dumps(RED), "length"), "cut short"),
        (completion(json.dumps(RED), "content_filter"), "cut short"),
        (Raw(body='{"choices": []}'), "choices"),
        (Raw(body="<html>Sign in</html>"), "Invalid JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_reply_is_retried_then_unjudged_then_asked_again_next_run(malformed, said, tmp_path):
    with in_turn(malformed, malformed, malformed, RED) as double:
        first = ask(double, tmp_path)
        assert first.reply is None and said in first.error and len(first.raw) == 3
        second = ask(double, tmp_path)
    assert second.reply.colour == "red" and second.error is None and len(second.raw) == 4
    assert said in double.asked[1].text


def test_a_valid_reply_is_cached_by_request_and_a_damaged_entry_is_asked_again(tmp_path):
    with JudgeDouble(lambda _: RED) as double:
        ask(double, tmp_path), ask(double, tmp_path, concurrency=1)
        assert len(double.asked) == 1
        next(tmp_path.rglob("*.gz")).write_bytes(b"damaged")
        assert ask(double, tmp_path).reply
        ask(double, tmp_path, model="another")
        assert len(double.asked) == 3


@pytest.mark.parametrize(
    "fault", [Raw(500), Raw(503), Raw(429), Raw(408), Raw(0), Raw(429, headers={"Retry-After": "x"})]
)
def test_a_passing_fault_is_retried(fault):
    with in_turn(fault, fault, RED) as double:
        assert ask(double).reply.colour == "red"


@pytest.mark.parametrize("header", [lambda: "30", lambda: formatdate(time.time() + 31, usegmt=True)])
def test_retry_after_is_obeyed(header, monkeypatch):
    waits = []
    monkeypatch.setattr("tenacity.nap.time.sleep", waits.append)
    with in_turn(Raw(429, headers={"Retry-After": header()}), RED) as double:
        assert ask(double).reply
    assert waits == [pytest.approx(30, abs=5)]


def test_a_time_out_leaves_the_case_unjudged_and_is_not_cached(tmp_path):
    answering = threading.Event()
    with JudgeDouble(lambda _: answering.wait(10) and RED) as double:
        assert ask(double, tmp_path, timeout_s=0.2, retries=1).error == "no answer: ReadTimeout"
        answering.set()
        assert ask(double, tmp_path).reply


def test_a_restart_is_waited_for(monkeypatch):
    with JudgeDouble(lambda _: RED) as double:
        pass
    monkeypatch.setattr("tenacity.nap.time.sleep", lambda _: double.__enter__())
    assert ask(double).reply
    double.__exit__()


@pytest.mark.parametrize("fault", [Raw(0), Raw(503), Raw(429)])
def test_a_dead_server_costs_three_retry_cycles(fault):
    with JudgeDouble(lambda _: fault) as double:
        judgements = ask_all(double, [str(number) for number in range(200)], concurrency=1, retries=2)
    assert len(double.asked) == 9
    assert all(judgement.reply is None for judgement in judgements) and "is down" in judgements[-1].error


def test_requests_that_crash_the_server_do_not_keep_the_rest_from_being_asked():
    with JudgeDouble(lambda asked: Raw(500) if asked.text.startswith("bad") else RED) as double:
        judgements = ask_all(double, ["bad"] * 10 + ["good"], concurrency=1, retries=2)
    assert judgements[-1].reply and len(double.asked) == 3 * 3 + 7 + 1


def test_a_rejected_request_is_not_retried():
    with in_turn(Raw(400, '{"error": "At most 4 images"}')) as double:
        assert "At most 4 images" in ask(double).error


def test_a_parameter_that_the_model_does_not_take_stops_the_run_and_a_refused_question_does_not():
    def refusal(field):
        return Raw(400, json.dumps({"error": {"message": "Unsupported value", "param": field}}))

    with in_turn(refusal("messages"), refusal("temperature")) as double:
        assert "HTTP 400" in ask(double, parameters={"temperature": 0}).error
        with pytest.raises(InputError, match="does not take this `temperature`"):
            ask(double, parameters={"temperature": 0})


def test_concurrency_is_bounded():
    together = threading.Barrier(3, timeout=10)
    with JudgeDouble(lambda _: together.wait() >= 0 and RED) as double:
        ask_all(double, [str(number) for number in range(12)], concurrency=3)
    assert double.most_at_once == 3


def test_a_redirect_is_not_followed():
    with in_turn(RED) as other, in_turn(Raw(307, headers={"Location": f"{other.url}/chat/completions"})) as double:
        with pytest.raises(InputError, match="HTTP 307"):
            ask(double)
        assert not other.asked


def test_plain_http_does_not_go_through_a_proxy(monkeypatch):
    with in_turn(Raw(500)) as proxy, in_turn(RED) as double:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        assert ask(double).reply


@pytest.mark.parametrize("status", [200, 400, 401, 404, 500])
def test_an_echoed_key_reaches_no_error_cache_or_log(status, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("JUDGE_KEY", KEY + "\n")
    caplog.set_level("DEBUG")
    echo = " ".join([KEY, KEY.replace("/", "\\/"), KEY.replace("-", "\\\\u002D")])
    with JudgeDouble(lambda _: Raw(status, echo)) as double:
        try:
            shown = repr(ask(double, tmp_path, api_key_env="JUDGE_KEY"))
        except InputError as error:
            shown = str(error)
    cached = "".join(gzip.decompress(path.read_bytes()).decode() for path in tmp_path.rglob("*.gz"))
    assert double.asked[0].authorization == f"Bearer {KEY}"
    assert "0123456789" not in shown + cached + caplog.text
    assert ("[key]" in cached) == (status == 200)


def test_a_placeholder_key_leaves_replies_whole(monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "red")
    with in_turn(RED) as double:
        assert ask(double, api_key_env="JUDGE_KEY").reply.colour == "red"


@pytest.mark.parametrize(("value", "said"), [("", "is not set"), ("two\nlines", "characters")])
def test_an_unusable_key_is_an_error_before_any_request(value, said, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", value)
    with in_turn() as double, pytest.raises(InputError, match=said):
        ask(double, api_key_env="JUDGE_KEY")


@pytest.mark.parametrize(
    "wrong",
    [
        {"url": None},
        {"url": "127.0.0.1:8000"},
        {"url": "http://me:secret@127.0.0.1/v1"},
        {"url": "http://127.0.0.1/v1?key=secret"},
        {"api_key_env": KEY},
        {"parameters": {"stream": True}},
    ],
)
def test_settings_that_would_record_a_key_or_cannot_work_are_refused(wrong):
    with pytest.raises(ValidationError):
        JudgeSettings(**{"url": "http://127.0.0.1/v1", "model": "m", **wrong})
