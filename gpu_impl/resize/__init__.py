"""Nearest, linear, cubic and antialiased resizes."""
