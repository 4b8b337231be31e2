"""What a backend is, and how a case is put to it."""
