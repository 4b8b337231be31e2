"""What the engine knows of each family of ops. It reaches a folder here only through `core/families.py`."""
