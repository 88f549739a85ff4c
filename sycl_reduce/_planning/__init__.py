"""Pure functions from shapes, strides and a device's limits to a plan."""
