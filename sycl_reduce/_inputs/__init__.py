"""What users pass: arrays as views, batches, and checked arguments."""
