"""The prior of all coefficients: the user's where given, and scale-aware defaults elsewhere."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_dgtm.design import ETA, Design, Predictor
from bayes_dgtm.inference.baseline import Baseline
from bayes_dgtm.inference.problem import Centring, flat_prior, on_link_scale
from bayes_dgtm.kernels.structures import Array, PriorArrays
from bayes_dgtm.priors.prior import Prior

# Prior standard deviations of the effect of one standard deviation of a term. The mean's are in
# standard deviations of g(y), the others in units of log φ.
_MEAN_SCALE = 2.0
_DISPERSION_SCALE = 2.0
_ETA_SCALE = 1.5
_DISPERSION_INTERCEPT_SCALE = 3.0


@dataclass(frozen=True, eq=False)
class JointPrior:
    """Independent priors on the coefficients of the centred terms.

    Centring changes only intercepts, and none that the user gave a prior.

    Attributes
    ----------
    centring : Centring
    priors : tuple of Prior
        One for each coefficient.
    default_sd : numpy.ndarray
        The standard deviation of each default prior, whether or not it is used.
    """

    centring: Centring
    priors: tuple[Prior, ...]
    default_sd: Array

    @cached_property
    def custom(self) -> dict[Prior, list[int]]:
        """The coefficients of each prior that is not normal."""
        groups: dict[Prior, list[int]] = {}
        for k, prior in enumerate(self.priors):
            if prior.normal is None:
                groups.setdefault(prior, []).append(k)
        return groups

    @cached_property
    def extents(self) -> Array:
        """Each prior's lower limit, upper limit and a point inside, as three rows."""
        extents = np.array(
            [(-math.inf, math.inf, (prior.normal or (0,))[0]) for prior in self.priors]
        )
        for prior, positions in self.custom.items():
            from bayes_dgtm.priors.distributions import extent

            extents[positions] = extent(prior)
        return extents.T.copy()

    def inside(self, coefficients: Array) -> Array:
        """Return the coefficients, with any outside their prior's support moved into it."""
        lower, upper, inside = self.extents
        return np.where((lower < coefficients) & (coefficients < upper), coefficients, inside)

    def arrays(self) -> PriorArrays:
        """Return the form that the kernels use, compiling any density that is not normal."""
        size, (lower, upper, _) = len(self.priors), self.extents
        normal = np.array([prior.normal is not None for prior in self.priors])
        mean, sd = np.array([prior.normal or (0.0, 1.0) for prior in self.priors]).T.copy()
        floor = np.where(np.isfinite(lower) | np.isfinite(upper), 0.1, 0.01 / self.default_sd**2)
        arrays = flat_prior(size)._replace(
            mean=mean,
            precision=np.where(normal, sd**-2.0, floor),
            constant=float(-np.log(sd[normal] * math.sqrt(2 * math.pi)).sum()),
            lower=lower,
            upper=upper,
        )
        if not self.custom:
            return arrays
        from bayes_dgtm.priors.distributions import density_function

        kinds: dict[int, Array] = {}
        widest = max(len(prior.parameters) for prior in self.custom)
        for prior, positions in self.custom.items():
            address = density_function(prior.distribution, tuple(dict(prior.parameters))).address
            values = np.resize(np.array([*dict(prior.parameters).values(), 0.0]), widest)[:, None]
            kinds.setdefault(address, np.repeat(values, size, axis=1))[:, positions] = values
            arrays.custom[positions] = list(kinds).index(address)
        return arrays._replace(
            addresses=np.array(list(kinds)), parameters=np.array(list(kinds.values()))
        )

    def draw(self, rng: np.random.Generator, draws: int) -> Array:
        """Return reported coefficients by (draw, coefficient)."""
        mean, sd = np.array([prior.normal or (0.0, 1.0) for prior in self.priors]).T
        centred = rng.normal(mean, sd, (draws, len(mean)))
        for prior, positions in self.custom.items():
            from bayes_dgtm.priors.distributions import sampler

            centred[:, positions] = sampler(prior)(rng.spawn(1)[0], draws * len(positions)).reshape(
                draws, -1
            )
        return centred @ self.centring.to_reported.T

    def describe(self) -> list[str]:
        """Return each coefficient's prior in words."""
        moved = np.count_nonzero(self.centring.to_centred, axis=1) > 1
        return [
            f"{prior!r}{' at the means of the terms' * int(m)}"
            for prior, m in zip(self.priors, moved, strict=True)
        ]


def joint_prior(design: Design, given: dict[int, Prior], baseline: Baseline) -> JointPrior:
    """Complete the user's priors with the defaults."""
    centring = Centring(design, raw=set(given))
    mean, sd = np.zeros((2, len(design.coefficients)))
    for submodel, _, predictor in design.predictors():
        if not predictor.names:
            continue
        offset = 0.0 if predictor.offset is None else predictor.offset
        if submodel == "mean":
            centre, spread = _location_and_spread(design, offset)
            intercept_sd = _MEAN_SCALE * spread
            effects = np.full(len(predictor.names), intercept_sd)
        else:
            centre, intercept_sd = (
                baseline.log_dispersion - np.mean(offset),
                _DISPERSION_INTERCEPT_SCALE,
            )
            effects = np.array(
                [_ETA_SCALE if name == ETA else _DISPERSION_SCALE for name in predictor.names]
            )
        wanted = _default_sd(centring, predictor, centre, intercept_sd, effects)
        sd[predictor.index] = np.maximum(sd[predictor.index], wanted)
        if predictor.has_intercept:
            mean[predictor.index[0]] = centre
    priors = [given.get(k) or Prior("Normal", mu=mean[k], sigma=sd[k]) for k in range(len(sd))]
    return JointPrior(centring, tuple(priors), sd)


def _location_and_spread(design: Design, offset: Array | float) -> tuple[float, float]:
    """Return the centre and the standard deviation of g(y), less the offset."""
    values = on_link_scale(design) - offset
    centre, spread = float(values.mean()), float(values.std()) or 1.0
    if design.family.support.lower == 0 and not design.family.support.open:
        # Where zeros abound, the nudged g(y) is too high and too narrow.
        overall = design.link.forward(design.family.exact_location(design.y, design.size).mean())
        centre = float(overall - np.mean(offset)) if np.isfinite(overall) else centre
        spread = spread if math.isfinite(design.link.power) else max(spread, 1.0)
    return centre, spread


def _default_sd(
    centring: Centring, predictor: Predictor, centre: float, intercept_sd: float, effects: Array
) -> Array:
    means, spreads = centring.moments(predictor)
    if not predictor.has_intercept:  # the terms must then carry the level too
        return np.hypot(effects, centre) / np.hypot(means, spreads)
    slopes = effects[1:] / spreads[1:]
    # An intercept must also reach as far as the terms that could not be centred can move it.
    left_over = (means - centring.shifts(predictor))[1:] * slopes
    return np.array([math.hypot(intercept_sd, *left_over), *slopes])
