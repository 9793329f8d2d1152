"""The steps of `approach` for LANES documents at once: the reference's, in three fused loops."""

from typing import Any

from ..vector import fma, helper, larger, magnitude, splat, where
from . import INFORMATIVE, LEAST_BEND, LONGEST_STEP, ROUNDING, SHRINK
from .cpu_objective import GRADIENT, Work, evaluate

SCRATCH = 5  # runs of W vectors, zero from the Mth on


@helper
def approach_lanes(work: Work, eta: Any, scratch: Any, entries: int, steps: int) -> None:
    free, trial, tokens, whole = work.free, scratch, splat(0), splat(0)
    gradient, step, change, scale = work.width, 2 * work.width, 3 * work.width, 4 * work.width
    for entry in range(entries):
        tokens += INFORMATIVE * work.amounts[entry]
    for k in range(free):
        trial[k], scratch[gradient + k], scratch[step + k] = eta[k], splat(0), splat(0)
        for j in range(free):
            whole += work.precision[k * work.size + j]
    value, length = splat(0), splat(1)
    for done in range(steps + 1):
        found = evaluate(work, trial, entries, GRADIENT)
        value = value if done else found
        taken = found < value + ROUNDING * (1 + value)
        value, length = where(taken, found, value), where(taken, 1, SHRINK * length)
        bend = along = spread = changes = slopes = splat(0)
        for k in range(free):
            scratch[change + k] = y = work.gradient[k] - scratch[gradient + k]
            scratch[gradient + k] = g = where(taken, work.gradient[k], scratch[gradient + k])
            eta[k], s = where(taken, trial[k], eta[k]), scratch[step + k]
            own = work.precision[k * work.size + k]
            scratch[scale + k] = h = 1 / (tokens * work.theta[k] + own)
            bend, along, spread = fma(s, y, bend), fma(s, g, along), fma(y * y, h, spread)
            changes, slopes = changes + y, slopes + g
        last, curved = 1 / (tokens * work.theta[free] + whole), LEAST_BEND < bend  # noqa: SIM300
        inverse = where(curved, 1 / bend, 0)
        stretch = where(curved, bend / (spread + changes * changes * last), 1)
        weight = back = inverse * along
        shift = (slopes - weight * changes) * last
        for k in range(free):
            rest = scratch[gradient + k] - weight * scratch[change + k]
            trial[k] = stretch * fma(rest, scratch[scale + k], shift)
            back -= inverse * scratch[change + k] * trial[k]
        longest = splat(LONGEST_STEP)
        for k in range(free):
            trial[k] = fma(back, scratch[step + k], trial[k])
            longest = larger(longest, magnitude(trial[k]))
        reach = length * -LONGEST_STEP / longest
        for k in range(free):
            scratch[step + k] = reach * trial[k]
            trial[k] = eta[k] + scratch[step + k]
