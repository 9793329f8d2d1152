"""The keys of the samplers' counter-based random numbers."""

from enum import IntEnum


class Stream(IntEnum):
    """What a random number is drawn for. With a sweep's number, it keys the generator."""

    START = 0
    BURN_IN = 1
    EXACT = 2
    TOPICS = 3
    SHARES = 4
    SEATS = 5
    EXPOSURE = 6
    PRIOR = 7
    KEYWORDS = 8
    SWITCHES = 9
    RATES = 10
    LONG = 11  # to 13: it is added to one of the first three

    def at(self, step: int) -> int:
        return 16 * step + self
