"""Plans of scans and moving windows."""
