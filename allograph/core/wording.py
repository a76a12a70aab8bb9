from allograph.core.console import counted

__all__ = ["counted"]
