"""What needs a live backend: shrinking a failure, confirming its cause, mapping its region, writing its repro."""
