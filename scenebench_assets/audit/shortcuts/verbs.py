"""The verb of an atomic action, by word order in English and Korean and from a list in Chinese."""

import re
import unicodedata

# Chinese has no spaces, so each of its characters counts as a word.
_WORD = re.compile(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+")
_AROUND_THE_VERB = frozenset(
    "the a please then robot left right both arm arms hand hands gripper "  # noqa: SIM905
    "请 用 左 右 双 手 臂 주세요 주십시오 줘".split()
)
_HANGUL = re.compile("[가-힣]")
# After 把 or 从 the verb follows a noun, and some nouns begin with a verb's character: 盖子 is a lid.
_CHINESE_VERB = re.compile(
    "(?!开关)[拿放抓取捡拾推拉开关倒擦叠折按拧转移递插拔夹握提举抬搬扔切搅挂盖摆松扫](?![子爪钮链把头])"
)


def words(text: str) -> list[str]:
    """Without case and punctuation."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def verb(text: list[str]) -> str | None:
    """`text` is as `words` gives it."""
    telling = [word for word in text if word not in _AROUND_THE_VERB]
    if korean := [word for word in telling if _HANGUL.match(word)]:
        return korean[-1]
    if chinese := _CHINESE_VERB.search("".join(text)):
        return chinese.group()
    return next(iter(telling), None)
