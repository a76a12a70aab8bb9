from allograph.scoring.metrics import base


class MixedEr(base.ErrorRate):
    """Mixed error rate: each Han character is a token, and so is each run of other non-space characters."""

    metric = "mixed_er"
