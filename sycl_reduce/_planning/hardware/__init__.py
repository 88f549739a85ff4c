"""What suits each kind of device: tile policies, work-groups and the watchdog."""
