"""Plans of reductions over batches, segments and groups."""
