"""Infers the rule that a kernel follows: each op is a list of formulas, and a rule is a change to one of them."""
