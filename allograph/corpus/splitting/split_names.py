"""The many names that corpora give their splits, and our few."""

import re
from functools import lru_cache

from allograph.core.roles import UNLABELLED_SPLIT

_KINDS = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev", "devel", "development"), "valid"),
    **dict.fromkeys(("test", "testing", "tst", "eval", "evaluation"), "test"),
}


@lru_cache(maxsize=4096)
def split_named(name: str) -> str | None:
    """Our name for `dev-clean`, `train.100`, `Test` or `cv_test`, or None if it names no split."""
    words = re.findall(r"[^\W\d_]+|\d+", name.lower())
    kinds = {_KINDS[word] for word in words if word in _KINDS}
    if len(kinds) != 1:
        return None
    kind = kinds.pop()
    rest = [word for word in words if word not in _KINDS and word not in ("data", "set", "manifest", "metadata")]
    return "_".join([kind, *rest]) if kind == "test" else kind


def is_own_name(name: str) -> bool:
    return re.fullmatch(r"train|valid|test(_[a-z0-9_]+)?", name) is not None


def split_order(name: str) -> tuple[int, str]:
    return {"train": 0, "valid": 1, UNLABELLED_SPLIT: 3}.get(name, 2), name
