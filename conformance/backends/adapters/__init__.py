"""The built-in backends. Each is an ordinary backend file that translates, and never repairs."""
