"""What a clip may be used for, which follows from its split."""

from enum import StrEnum

UNLABELLED_SPLIT = "unlabelled"


class Role(StrEnum):
    TRAIN = "train"
    VALID = "valid"
    TEST = "test"
    UNLABELLED = "unlabelled"

    @classmethod
    def of(cls, split: str) -> "Role":
        """Any split but these three is a test set: `test`, or `test_NAME`."""
        return {"train": cls.TRAIN, "valid": cls.VALID, UNLABELLED_SPLIT: cls.UNLABELLED}.get(split, cls.TEST)

    @property
    def held_out(self) -> bool:
        """Scored, and never trained on."""
        return self in (Role.VALID, Role.TEST)
