import pytest

from scenebench_assets.audit.shortcuts.verbs import verb, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Left arm: PICK the cup.", "pick"),
        ("왼손으로 컵을 집는다.", "집는다"),
        ("컵을 민다 (2)", "민다"),
        ("USB를 집어 주세요", "집어"),
        ("左手拿起杯子", "拿"),
        ("把盖子放到桌上", "放"),
        ("用夹爪从桌上抓起开关", "抓"),
        ("将抽屉打开", "开"),
        ("请洗碗", "洗"),
        (" | ", None),
    ],
)
def test_the_verb_is_found_wherever_the_language_puts_it(text, expected):
    assert verb(words(text)) == expected
