"""Our functions on labelled arrays."""
