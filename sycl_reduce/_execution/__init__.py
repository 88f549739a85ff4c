"""Running plans: scratch, launches, events and lifetimes."""
