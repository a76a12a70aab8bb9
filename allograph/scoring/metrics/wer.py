from allograph.scoring.metrics import base


class Wer(base.ErrorRate):
    """Word error rate: tokens are split at white space."""

    metric = "wer"
