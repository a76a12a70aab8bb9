from allograph.scoring.metrics import base


class Cer(base.ErrorRate):
    """Character error rate: tokens are code points, spaces included."""

    metric = "cer"
