"""Says why a stretch of an export departs from the source, and what to change."""
