"""The arrays that the kernels work on.

Along an *ordering*, the rows fall into consecutive *segments*, separated by *cuts*; a cut's
position is the number of rows below it. The rows of a segment share a *state*: one regime for each
submodel. A *track* is an ordering with a sequence of states, and a *split* is a track with
positions for its cuts.
"""

from typing import NamedTuple

from bayes_dgtm.utils import Array

#: The first channels of `Problem.data`; offsets and terms follow. Only censored data have sides.
Y, CACHED, SIZE, SIDE = range(4)
#: The fields of `Problem.terms`. A term that is not fixed is worked out in a slot of the workspace.
#: A curve's series is its first channel; in the next entry, its parameter's, it is their number.
SUBMODEL, COEFFICIENT, KIND, CHANNEL, SLOT, SERIES = range(6)
#: The kinds of term: a column of the data, the mean's predictor, a curve, and its parameter.
FIXED, ETA_TERM, CURVE, CURVE_PARAMETER = range(4)


class Law(NamedTuple):
    """A family with a link."""

    address: int
    submodels: int
    conversion: int
    power: float
    table: Array
    tail: int = 0  # the address of the function that amends censored rows, if there are any
    zeros: int = 0  # likewise for structural zeros
    barrier: float = 0.0  # adds this times log η to each row, to keep a search in a link's range


class Tracks(NamedTuple):
    """The admissible splits and their prior."""

    ordering: Array  # (track,) index into `order`
    states: Array  # (track, segment)
    min_rows: Array  # (track, segment); zero at the ends, where `cut_weight` sets the limit
    cut_weight: Array  # (track, cut, position) log weight; -inf where there is no candidate
    log_prior: Array  # (track,) log prior of a split, before its cuts' weights
    order: Array  # (ordering, position) the row at each sorted position


class Problem(NamedTuple):
    """Data and linear predictors."""

    law: Law
    data: Array  # (ordering, channel, position), sorted for each ordering
    terms: Array  # (state, term, field), submodel by submodel
    widths: Array  # (state,) the number of terms
    offsets: Array  # (state, submodel) a channel, or -1
    constant: Array  # (state,) whether the dispersion and the shapes are the same on all rows
    eta_centre: Array  # (state,)
    reach: Array  # (coefficient,) typical size of a dispersion term; zero for the mean's
    weights: int  # a channel of factors on the rows' log densities, or -1
    zeta_floor: float  # a log dispersion this low means that the likelihood is unbounded


class PriorArrays(NamedTuple):
    """Priors on the coefficients of the centred terms: Student's t, and blocks with a C function.

    A block's function is given all coefficients, so its density may depend on any of them.
    """

    mean: Array
    precision: Array  # zero for a flat prior; in a block, only a floor on the curvature
    tail: Array  # one over the degrees of freedom; zero for a normal
    constant: Array
    custom: Array  # (coefficient,) its block; -1 for none
    addresses: Array  # (block,)
    parameters: Array  # (block, parameter, coefficient)
    lower: Array
    upper: Array


class Mirrors(NamedTuple):
    """Changes of the sign of λ, in terms of reported coefficients; see `kernels.mirror`."""

    turned: Array  # (mirror, coefficient) which ones change sign
    regimes: Array  # a row for each: its mirror, state, segment, and two intercepts or -1
    partners: Array  # (regime, coefficient) the dispersion's coefficient of the same term, or -1
    to_centred: Array
    to_reported: Array
