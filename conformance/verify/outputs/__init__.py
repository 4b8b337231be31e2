"""Judges the outputs of an untouched export against the source's."""
