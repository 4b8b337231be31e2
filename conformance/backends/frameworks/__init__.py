"""What the families' spellings of their ops share in each framework."""

Ints = list[int]
Pairs = list[Ints]
Scales = list[float] | None
