"""Reducers: identity, update, merge and finalize, on packets of any width."""
