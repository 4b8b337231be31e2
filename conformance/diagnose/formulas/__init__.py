"""Explains a wrong result by a small change to its formula."""
