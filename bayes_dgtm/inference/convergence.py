"""Convergence diagnostics of the draws, and what to do when they are poor."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_dgtm.design.design import Design
from bayes_dgtm.design.rule import Parameters

MAX_R_HAT = 1.01
MIN_ESS = 400
# ArviZ's default. Reading its setting would let that decide whether a fit starts again.
_TAIL_PROB = 0.89


@dataclass(frozen=True, eq=False)
class Convergence:
    """Bulk and tail effective sample sizes and R-hat, for the coefficients and then the split."""

    table: pd.DataFrame
    chains: int
    draws: int

    @classmethod
    def of(cls, design: Design, parameters: Parameters, chains: int) -> "Convergence":
        """Diagnose draws in which each chain's are consecutive."""
        from arviz_stats.base import array_stats

        names = [str(label) for label in design.coefficients]
        names += [
            "delay",
            *(
                f"threshold {label}" if design.splits.cuts > 1 else "threshold"
                for label in design.rule.labels
            ),
        ]
        values = np.column_stack(
            [parameters.coefficients, parameters.delay, parameters.all_thresholds]
        )
        values = np.ascontiguousarray(values.T).reshape(len(names), chains, -1)
        count, varies = len(design.coefficients), np.ptp(values, axis=(1, 2)) > 0
        varies[:count] = True
        bulk, tail, r_hat = np.full((3, len(names)), np.nan)
        with np.errstate(all="ignore"):
            bulk[varies] = array_stats.ess(values[varies])
            tail[:count] = array_stats.ess(values[:count], method="tail", prob=_TAIL_PROB)
            if chains > 1:
                r_hat[varies] = array_stats.rhat(values[varies])
        table = pd.DataFrame({"ess_bulk": bulk, "ess_tail": tail, "r_hat": r_hat}, names)
        return cls(table, chains, values.shape[2])

    @property
    def ess(self) -> pd.Series:
        """The smaller effective sample size of each parameter that varies."""
        return self.table[["ess_bulk", "ess_tail"]].min(axis=1).dropna()

    @property
    def r_hat(self) -> float:
        """The largest R-hat; NaN for one chain."""
        return float(self.table["r_hat"].max())

    @property
    def sluggish(self) -> bool:
        """Whether more moves between draws would help, as opposed to more draws."""
        total = self.chains * self.draws
        # Even independent draws give an R-hat above 1 by a few parts in the chain's length.
        return self.draws >= 50 and bool(
            self.ess.min() < 0.27 * total or self.r_hat > 1 + max(0.008, 8 / self.draws)
        )

    def problem(self) -> str | None:
        """Say what is wrong and what to do, if anything."""
        faults = []
        if self.r_hat >= MAX_R_HAT:
            faults.append(f"R-hat is {self.r_hat:.3f} for {self.table['r_hat'].idxmax()}")
        if not self.ess.min() >= MIN_ESS:
            worst = (
                f"only {self.ess.min():.0f} for {self.ess.idxmin()}" if len(self.ess) else "unknown"
            )
            faults.append(f"the effective sample size is {worst}")
        if not faults:
            return None
        advice = "Fit again with more `draws`"
        if self.sluggish:
            advice += (
                "; if that fails, share or drop terms, raise `trim`, tighten the priors, "
                "or use the default link"
            )
        return f"The chains may not have converged: {' and '.join(faults)}. {advice}."

    def describe(self) -> str:
        """Return the headline figures."""
        r_hat = f"largest R-hat {self.r_hat:.3f}, " if self.chains > 1 else ""
        return f"{self.chains} × {self.draws:,} draws; {r_hat}smallest ESS {self.ess.min():,.0f}"
