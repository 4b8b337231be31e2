"""The two ways to list a fault model: with functions that predict its results, or with the text of its rules."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from opconform.conformance.diagnose.fault_models.model import FaultModel, Predictor
from opconform.conformance.diagnose.inference.rules import by_rule
from opconform.oracle import Op


class Table(list[FaultModel]):
    def add(self, id: str, description: str, *variants: Predictor, **fields: Any) -> None:
        self.append(FaultModel(id, description, variants, **fields))

    def adder(self, applies: Callable[[Op], bool], **defaults: Any) -> Callable[..., None]:
        """Returns `add` for the models of some ops."""
        return partial(self.add, applies=applies, **defaults)

    def add_rules(self, applies: Callable[[Op], bool], text: str, **fields: Any) -> None:
        """Adds a model for each line `id: description`. Each indented line below it is a rule that it may follow."""
        for head, *rules in (each.splitlines() for each in re.split(r"\n(?=\S)", text.strip())):
            id, _, description = head.partition(": ")
            self.add(id, description, *map(by_rule, rules), applies=applies, **fields)
