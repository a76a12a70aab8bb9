from allograph.core.storage import locate, record_commit, recorded_commit

__all__ = ["locate", "record_commit", "recorded_commit"]
