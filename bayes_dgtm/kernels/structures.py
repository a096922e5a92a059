"""The arrays that the kernels work on.

Sorted by the delayed threshold variable, the rows fall into consecutive *segments*, separated by
*cuts*; a cut's position is the number of rows below it. The rows of a segment share a *state*:
one mean regime and one dispersion regime. A *track* is a delay with a sequence of states. There
is one for each delay, or two when the dispersion has its own threshold, which may lie on either
side of the mean's. A *split* is a track with positions for its cuts.
"""

from typing import NamedTuple

from bayes_dgtm.utils import Array

#: The first channels of `Problem.data`; offsets and terms follow.
Y, CACHED, SIZE = range(3)
#: The fields of `Problem.states`. Absent things are -1.
MEAN_WIDTH, WIDTH, ETA_COEFFICIENT, MEAN_OFFSET, DISPERSION_OFFSET, CONSTANT_DISPERSION = range(6)


class Law(NamedTuple):
    """A family with a link."""

    address: int
    conversion: int
    power: float
    table: Array
    barrier: float = (
        0.0  # adds this times log η to each row, to keep a search inside a link's range
    )


class Tracks(NamedTuple):
    """The admissible splits and their prior."""

    delay: Array  # (track,) index into `order`
    states: Array  # (track, segment)
    min_rows: Array  # (track, segment); zero at the ends, where `cut_weight` sets the limit
    cut_weight: Array  # (track, cut, position) log weight; -inf where there is no candidate
    log_prior: Array  # (track,) log prior of a split, before its cuts' weights
    order: Array  # (delay, position) the row at each sorted position


class Problem(NamedTuple):
    """Data and linear predictors."""

    law: Law
    data: Array  # (delay, channel, position), sorted for each delay
    states: Array  # (state, field)
    channels: Array  # (state, term) mean terms first, then dispersion terms
    coefficients: Array  # (state, term), followed by the coefficient of eta
    eta_centre: Array  # (state,)
    reach: Array  # (coefficient,) typical size of a dispersion term; zero for the mean's
    included: int  # a channel that is zero on rows left out of the likelihood, or -1
    zeta_floor: float  # a log dispersion this low means that the likelihood is unbounded


class PriorArrays(NamedTuple):
    """Independent priors on the coefficients of the centred terms."""

    mean: Array
    precision: Array  # zero for a flat prior; for a custom prior, only a floor on its curvature
    constant: float
    custom: Array  # (coefficient,) which of the compiled distributions it has; -1 for a normal
    addresses: Array  # (distribution,)
    parameters: Array  # (distribution, parameter, coefficient)
    lower: Array
    upper: Array


class Mirrors(NamedTuple):
    """Changes of the sign of λ, in terms of reported coefficients; see `kernels.mirror`."""

    turned: Array  # (mirror, coefficient) which ones change sign
    legs: Array  # a row for each regime: its mirror, state, segment, and two intercepts or -1
    partners: Array  # (leg, coefficient) the dispersion's coefficient of the same term, or -1
    to_centred: Array
    to_reported: Array
