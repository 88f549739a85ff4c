"""Plans of quantiles, top-k, histograms, ranks and modes."""
