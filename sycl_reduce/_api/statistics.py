from .._ops.statistics import Description

__all__ = ["Description"]
