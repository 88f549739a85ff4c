"""Allocate, load, launch and report limits. Each back end is imported on first use."""
