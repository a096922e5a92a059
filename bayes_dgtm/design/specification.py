"""A model's arguments, checked and brought into one form. Model files use the same keys."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from bayes_dgtm.errors import FormulaError, ModelError
from bayes_dgtm.families import Family, as_family
from bayes_dgtm.families.censoring import states_own
from bayes_dgtm.families.compiled import MAX_SUBMODELS
from bayes_dgtm.families.zeros import WithZeros
from bayes_dgtm.formulas import normalise, split_formula
from bayes_dgtm.utils.arguments import choice, listed, number, whole

MAX_REGIMES = 8
MAX_DELAYS = 400
MAX_DELAY = 10_000
#: In `shared`, stands for every term of a submodel.
ALL = "all"


@dataclass(frozen=True)
class Specification:
    """The arguments of `DGTM` that do not concern the table; see there for their meaning."""

    formula: tuple[str, ...]
    family: Family
    link: str
    dispersion: tuple[str, ...]
    threshold: str | None
    delay: tuple[int, ...] | None
    regimes: int
    trim: float | None

    shared: dict[str, tuple[str, ...]]
    priors: Any
    default_priors: str

    trials: str | int | None
    thresholds: tuple[float, ...] | None
    candidates: tuple[float, ...] | None
    threshold_range: tuple[float, ...] | None
    delay_weights: tuple[float, ...] | None
    dispersion_threshold: str
    zeros: tuple[str, ...] | None
    censored: str | None
    weights: str | None

    @property
    def full_family(self) -> Family:
        """The family with any structural zeros."""
        return self.family if self.zeros is None else WithZeros(self.family)

    @property
    def response(self) -> str:
        """The left-hand side."""
        return str(split_formula(self.formula[0])[0])

    @property
    def size(self) -> float:
        """A fixed number of trials, or else the family's constant."""
        default = 1 if self.family.has_trials else self.family.constant
        return float(self.trials if isinstance(self.trials, int) else default)

    @property
    def apart(self) -> str | None:
        """The submodel that has a threshold of its own."""
        return "dispersion" if self.dispersion_threshold == "own" else None

    def sides(self, submodel: str) -> list[str]:
        """Return a submodel's right-hand side for each regime."""
        written = {"mean": self.formula, "dispersion": self.dispersion, "zeros": self.zeros}
        formulas = written.get(submodel) or ["~ 1"]
        return [split_formula(text)[1] for text in formulas] * (self.regimes // len(formulas))


KEYS = tuple(field.name for field in fields(Specification))


def specify(given: Mapping[str, Any]) -> Specification:
    """Check the arguments, each on its own and against the others."""
    family = as_family(given["family"])
    formula, dispersion = _formulas(given["formula"], given["dispersion"], family)
    zeros, regimes = _zeros(given["zeros"], family), given["regimes"]
    if regimes is None:
        fixed = None if given["dispersion_threshold"] == "own" else given["thresholds"]
        regimes = max(
            len(formula),
            len(dispersion),
            len(zeros or ()),
            2 if fixed is None else len(listed(fixed, "thresholds")) + 1,
        )
    regimes = whole(regimes, "regimes", 1, MAX_REGIMES)
    for name, formulas in (("formula", formula), ("dispersion", dispersion), ("zeros", zeros)):
        if formulas and len(formulas) not in (1, regimes):
            raise ModelError(
                f"`{name}` has {len(formulas)} formulas for {regimes} regimes. "
                "Give one for all regimes, or one for each."
            )
    if not isinstance(given["threshold"], str | None):
        raise ModelError(
            "`threshold` is the threshold variable: a column name or an expression as text. "
            "To fix the threshold's value, use `thresholds`."
        )
    own = choice(given["dispersion_threshold"], "`dispersion_threshold`", ("shared", "own"))
    if own == "own" and (regimes != 2 or not family.has_dispersion):
        raise ModelError(
            "dispersion_threshold='own' needs two regimes and a family with a dispersion."
        )
    delay, delay_weights = _delays(given["delay"], given["delay_weights"])
    link = family.default_link if given["link"] is None else given["link"]
    return Specification(
        formula=formula,
        family=family,
        link=choice(link, f"The link of the {family} family", family.links),
        dispersion=dispersion,
        threshold=given["threshold"],
        delay=delay,
        regimes=regimes,
        trim=None if given["trim"] is None else number(given["trim"], "trim", 0, 0.5),
        shared=_shared(given["shared"], WithZeros(family) if zeros else family),
        priors=given["priors"],
        default_priors=choice(given["default_priors"], "`default_priors`", ("robust", "normal")),
        trials=_trials(given["trials"], family),
        delay_weights=delay_weights,
        dispersion_threshold=own,
        zeros=zeros,
        censored=_censored(given["censored"], family),
        weights=_column(given["weights"], "weights"),
        **_threshold_limits(given, regimes, own == "own"),
    )


def _formulas(formula: Any, dispersion: Any, family: Family) -> tuple[tuple, tuple]:
    means, dispersions = listed(formula, "formula"), listed(dispersion, "dispersion")
    for text in means + dispersions:
        if not isinstance(text, str):
            raise FormulaError(
                f"A formula is text such as 'y ~ lag(y, 1)', not {type(text).__name__}."
            )
    responses = [split_formula(text)[0] for text in means]
    if responses[0] is None:
        raise FormulaError(f"The formula {means[0]!r} needs a response, as in 'y ~ lag(y, 1)'.")
    if len({normalise(response) for response in responses if response}) > 1:
        raise FormulaError("The formulas of all regimes must have the same response.")
    for text in dispersions:
        response, terms = split_formula(text)
        if response is not None:
            raise FormulaError(f"A dispersion formula has no left-hand side: write '~ {terms}'.")
        if not family.has_dispersion and terms.strip() != "1":
            raise ModelError(
                f"The {family} family has no dispersion submodel. Leave out `dispersion`, "
                "or use 'negative_binomial' or 'beta_binomial' for overdispersed counts."
            )
    return tuple(means), tuple(dispersions if family.has_dispersion else ["~ 1"])


def _zeros(zeros: Any, family: Family) -> tuple[str, ...] | None:
    if zeros is None:
        return None
    formulas = tuple(listed(zeros, "zeros"))
    if not all(isinstance(text, str) and split_formula(text)[0] is None for text in formulas):
        raise FormulaError("`zeros` is a formula without a left-hand side, such as '~ 1' or '~ x'.")
    support = family.support
    if support.lower != 0 or not (support.open or support.discrete):
        raise ModelError(
            f"`zeros` needs a family for positive values or for counts, such as 'gamma' or "
            f"'poisson', but the {family} family allows zero as it is."
        )
    if len(family.submodels) == MAX_SUBMODELS:
        raise ModelError(
            f"With `zeros`, {family} would pass the limit of {MAX_SUBMODELS} submodels."
        )
    return formulas


def _column(name: Any, argument: str) -> str | None:
    if not isinstance(name, str | None):
        raise ModelError(
            f"`{argument}` names a column of the data, and is not {type(name).__name__}."
        )
    return name


def _censored(name: Any, family: Family) -> str | None:
    if name is not None and not states_own(type(family), "log_tail"):
        raise ModelError(f"`censored` needs the family {family} to have a `log_tail` of its own.")
    return _column(name, "censored")


def _delays(delay: Any, weights: Any) -> tuple[tuple | None, tuple | None]:
    if hasattr(weights, "items"):  # a dict, or a Series by delay
        weights = dict(weights.items())
        delay = listed(list(weights) if delay is None else delay, "delay", MAX_DELAYS)
        if absent := [d for d in delay if whole(d, "delay", 0) not in weights]:
            raise ModelError(f"`delay_weights` has no weight for delay {absent[0]}.")
        weights = [weights[d] for d in delay]
    if delay is None and weights is None:
        return None, None
    if delay is None:
        raise ModelError("`delay_weights` needs the list of delays in `delay`.")
    delays = [whole(d, "delay", 0, MAX_DELAY) for d in listed(delay, "delay", MAX_DELAYS)]
    if len(set(delays)) < len(delays):
        raise ModelError(f"`delay` repeats a value: {delays}.")
    if weights is None:
        return tuple(sorted(delays)), None
    weights = [number(weight, "delay_weights", 0) for weight in listed(weights, "delay_weights")]
    if len(weights) != len(delays) or not 0 < sum(weights) < math.inf:
        raise ModelError(
            f"`delay_weights` needs {len(delays)} finite weights, one for each delay, not all zero."
        )
    in_order = sorted(zip(delays, weights, strict=True))
    return tuple(d for d, _ in in_order), tuple(weight for _, weight in in_order)


def _shared(shared: Any, family: Family) -> dict[str, tuple[str, ...]]:
    if not isinstance(shared, Mapping | None):
        raise ModelError("`shared` lists terms by submodel, as in {'dispersion': ['Intercept']}.")
    found: dict[str, tuple[str, ...]] = {}
    for submodel, terms in (shared or {}).items():
        if len(terms if isinstance(terms, list | tuple) else [terms]):
            name = choice(submodel, "A key of `shared`", [own.name for own in family.submodels])
            found[name] = tuple(str(term) for term in listed(terms, "shared"))
        elif any(own.shape and own.name == submodel for own in family.submodels):
            found[submodel] = ()  # a shape is shared unless it is listed so
    return found


def _trials(trials: Any, family: Family) -> str | int | None:
    if not family.has_trials and trials is not None:
        raise ModelError(
            f"`trials` belongs to the binomial and the beta-binomial, not to {family}."
        )
    return trials if isinstance(trials, str | None) else whole(trials, "trials", 1)


def _threshold_limits(given: Mapping[str, Any], regimes: int, own: bool) -> dict[str, Any]:
    names = ("thresholds", "candidates", "threshold_range")
    used = [name for name in names if given[name] is not None]
    limits: dict[str, Any] = dict.fromkeys(names)
    if len(used) > 1:
        raise ModelError(f"Give only one of `{used[0]}` and `{used[1]}`.")
    for name in used:
        values = [number(value, name) for value in listed(given[name], name)]
        increasing = sorted(set(values))
        if name == "thresholds" and own:
            if len(values) != 2:
                raise ModelError(
                    "`thresholds` needs two values: the mean's, then the dispersion's."
                )
        elif (
            name == "thresholds"
            and regimes > 1
            and (len(values) != regimes - 1 or values != increasing)
        ):
            raise ModelError(
                f"`thresholds` needs {regimes - 1} increasing values for {regimes} regimes."
            )
        if name == "threshold_range" and (len(values) != 2 or values != increasing):
            raise ModelError("`threshold_range` is a pair (lowest, highest).")
        limits[name] = tuple(increasing if name == "candidates" else values)
    return limits
