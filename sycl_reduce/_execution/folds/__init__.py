"""Folds: each says how one family of calls is cut, and computes a piece of it."""
