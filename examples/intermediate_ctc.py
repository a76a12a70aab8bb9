"""Intermediate CTC: a middle layer must also spell the text, through the same output layer.

dvc exp run -S plugin.path=examples/intermediate_ctc.py -S +plugin.weight=0.3
"""

from collections.abc import Mapping
from typing import Any

from torch import Tensor


def loss(step: Any, settings: Mapping[str, Any]) -> Tensor:
    weight = settings.get("weight", 0.3)
    middle = step.hidden[(len(step.hidden) - 1) // 2]
    return (1 - weight) * step.loss + weight * step.loss_of(step.output_layer(middle))
