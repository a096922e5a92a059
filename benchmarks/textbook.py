"""The peer to beat: the same posterior as a plain PyMC model, sampled by nutpie.

Written for speed: terms are orthogonal and scaled, densities are closed forms with the data's
constants dropped, a constant dispersion stays a scalar, and splits are summed by cumulative sums.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def log_density(family, y, eta, zeta):
    if family == "gaussian":
        return -0.5 * (zeta + (y - eta) ** 2 * pt.exp(-zeta))
    shape = pt.exp(-zeta)
    return shape * (np.log(y) - eta - zeta - y * pt.exp(-eta)) - pt.gammaln(shape)


def build(model):
    """Return the PyMC model for a two-regime Gaussian or gamma DGTM, and its coefficients' scales."""
    design, centring = model.design, model.prior.centring
    (mean, _), (dispersion, _) = design.mean, design.dispersion
    location, scale, df = np.array([prior.student for prior in model.prior.priors]).T
    x, z = centring.columns(mean), centring.columns(dispersion)
    tracks = design.splits.tracks
    weight = tracks.cut_weight[:, 0, 1:] + tracks.log_prior[:, None]
    admissible = np.flatnonzero(np.isfinite(weight))
    with pm.Model() as built:
        values = location + scale * pm.StudentT("standard", nu=np.minimum(df, 1e6))
        beta, gamma = (
            values[: 2 * x.shape[1]].reshape((2, -1)),
            values[2 * x.shape[1] :].reshape((2, -1)),
        )
        eta = beta @ x.T
        zeta = gamma[:, :1] if z.shape[1] == 1 else gamma[:, : z.shape[1]] @ z.T
        if dispersion.has_eta:
            zeta = zeta + gamma[:, -1:] * (eta - centring.eta[0])
        density = log_density(design.family.name, design.y, eta, zeta)
        gains = pt.cumsum((density[0] - density[1])[tracks.order], axis=1).reshape((-1,))
        pm.Potential(
            "y", density[1].sum() + pm.logsumexp(gains[admissible] + weight.ravel()[admissible])
        )
    return built, location, scale


def sample(model, start, seed, draws=1000, **options):
    """Return reported coefficients by (chain, draw, coefficient), from a start in the right mode."""
    built, location, scale = build(model)
    centring = model.prior.centring
    idata = pm.sample(
        draws, chains=4, model=built, random_seed=seed, quiet=True, nuts_sampler="nutpie",
        initvals={"standard": (centring.to_centred @ start - location) / scale},
        compile_kwargs={"jitter_rvs": set()}, compute_convergence_checks=False, **options,
    )  # fmt: skip
    return (location + scale * idata.posterior["standard"].to_numpy()) @ centring.to_reported.T
