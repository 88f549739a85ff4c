"""Plans of the normalisation layers and softmax."""
