import pytest

from allograph.training.validation import failure_to_learn

REFERENCES = ["abcd efgh", "hgfe dcba", "aceg bdfh"]
LABELS = [list(text.encode()) for text in REFERENCES]


@pytest.mark.parametrize("losses", [[3.4, 3.1, 2.9, 2.85], [2.9, 2.8], [4.0, 3.0, 3.05, 2.6, 2.4]])
def test_a_loss_that_is_still_falling_is_undertrained_and_not_on_a_plateau(losses):
    failure = failure_to_learn(losses, LABELS, REFERENCES, [""] * 3)
    assert failure.undertrained
    assert "Raise train.epochs" in failure.warning
    assert "plateau" not in failure.warning
    assert failure_to_learn(losses, LABELS, REFERENCES, REFERENCES) is None


@pytest.mark.parametrize(
    ("losses", "plateau"),
    [([4.0, 2.2, 2.21, 2.19, 2.2], True), ([2.2, 2.199, 2.198], True), ([2.2], False), ([2.0, 0.5, 0.1], False)],
)
def test_a_flat_loss_or_one_that_is_low_already_has_learnt_nothing(losses, plateau):
    failure = failure_to_learn(losses, LABELS, REFERENCES, ["z", "", "x"])
    assert not failure.undertrained
    assert "has learnt nothing" in failure.warning
    assert ("plateau" in failure.warning) == plateau
