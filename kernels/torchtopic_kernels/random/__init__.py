"""Counter-based random numbers (SplitMix64), the same on every back end.

A number is a function of a seed, a stream (what is drawn, and in which sweep) and a counter (a
token's or a cell's place). Nothing has state, so threads, blocks and other seeds cannot matter.
"""

GOLDEN = 0x9E3779B97F4A7C15
FIRST_MIX = 0xBF58476D1CE4E5B9
SECOND_MIX = 0x94D049BB133111EB
