"""Plans of reductions over axes."""
