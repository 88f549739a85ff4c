"""Reductions whose operands are broadcast along different kept axes."""
