"""One short code for the many ways to name a language."""

import re
from functools import cache

_RETIRED = {"iw": "he", "in": "id", "ji": "yi"}
# Speech corpora, Common Voice among them, use these tags for Cantonese.
_CANTONESE = {"yue", "hk", "mo"}


def subtags(lang: str) -> list[str]:
    return re.split(r"[-_]", lang.strip().lower())


@cache
def base_language(lang: str) -> str:
    """`zh` for zh-CN, zh_TW or cmn_hans_cn; `ko` for kor; `sv` for sv-SE. An unknown code keeps its first part."""
    code, *rest = subtags(lang)
    if len(code) == 3:
        from babel.core import get_global

        code = subtags(get_global("language_aliases").get(code, code))[0]
    if code == "zh" and _CANTONESE.intersection(rest):
        return "yue"
    return _RETIRED.get(code, code)
