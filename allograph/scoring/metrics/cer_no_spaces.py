from allograph.scoring.metrics import base


class CerNoSpaces(base.ErrorRate):
    """Character error rate after removing white space."""

    metric = "cer_no_spaces"
