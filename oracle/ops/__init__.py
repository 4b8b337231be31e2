"""The built-in ops: a package for each dialect, and in it a file for each family."""
