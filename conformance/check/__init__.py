"""Judges a candidate kernel against its reference, both in KernelBench's form.

`rig` holds the two models, in a process of its own. The rest needs only NumPy.
"""
