"""Measures test suites against a catalogue of faulty kernels."""
