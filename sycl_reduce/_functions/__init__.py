"""Public signatures and docstrings. Each function only states its call."""
