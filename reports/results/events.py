"""What a run counts besides cases. Workers import this, so it needs only the standard library."""

from enum import StrEnum


class Event(StrEnum):
    """Each value is the event's name in the results."""

    UNDECIDED = "undecided"  # counts elements
    BLUNT = "blunt"  # a given case was not found wrong, but a wrong result would have passed it too
    REPLAYED = "replayed"
    REPEAT_SAME = "repeat same"
    REPEAT_DIFFERS = "repeat differs"
    FORMAT_KEPT = "format kept"
    FORMAT_LOST = "format lost"
    GAVE_UP = "gave up"
    SWEPT = "swept"
    UNSWEPT = "unswept"
    SECONDS = "seconds"
