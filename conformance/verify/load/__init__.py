"""Opens a source and its export, and runs them."""
