"""Facts about a resize's scales."""

from opconform.conformance.core.facts import Fact, by_role

FACTS = {"scaled": Fact(lambda case: by_role(case, "scale") is not None, bool, "scales given", "no scales given")}
