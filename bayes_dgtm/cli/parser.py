"""The command's arguments. Nothing slow is imported here, so that --help answers at once.

A flag's destination is the name of the Python argument that it sets. Flags that are not given
are absent from the result, so each default is stated once, in the function that has it.
"""

import argparse
from typing import Any, NoReturn

from bayes_dgtm import __version__

PROGRAM = "bayes-dgtm"
_FIT = "a file that `fit --save` wrote"
_DATA = "a data file, - for standard input, or a bundled series: airquality, lynx, polio, river, sunspots"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{PROGRAM}: error: {message}. See {self.prog} --help.\n")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all subcommands."""
    parser = _Parser(
        prog=PROGRAM,
        description="Bayesian double generalized threshold models for time series.",
        epilog=f'Example: {PROGRAM} fit lynx --formula "log10(lynx) ~ lag(log10(lynx), [1, 2])"',
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (purpose, *parts) in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        for add in parts:
            add(command)
    return parser


def _fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=f"a model file (.toml), {_DATA}")
    parser.add_argument("--save", metavar="PATH", help="keep the fit in this NetCDF file")
    add = parser.add_argument_group("the model; these flags override a model file").add_argument
    add("--data", help=f"other data for a model file: {_DATA}")
    add(
        "--formula",
        action="append",
        help='such as "y ~ lag(y, [1, 2]) + x"; once, or once for each regime',
    )
    add(
        "--family",
        help="gaussian (default), gamma, inverse_gaussian, lognormal, poisson, negative_binomial, "
        "binomial, beta, beta_binomial, tweedie, student_t or skew_t; a number, as in "
        "'Tweedie(1.5)' or 'StudentT(4)', fixes the shape",
    )
    add("--link", help="by default, the family's usual one")
    add(
        "--dispersion",
        action="append",
        metavar="FORMULA",
        help='the terms of the log dispersion, such as "~ eta"',
    )
    add(
        "--threshold", metavar="EXPRESSION", help="the threshold variable; by default, the response"
    )
    add("--delay", type=int, nargs="+", metavar="D", help="the delays to consider")
    add("--regimes", type=int, metavar="N", help="2 by default")
    add("--trim", type=float, metavar="SHARE", help="the smallest share of the rows in a regime")
    add("--thresholds", type=float, nargs="+", metavar="R", help="fix the thresholds")
    add("--trials", type=_count_or_column, help="the number of trials: a column or a number")
    add(
        "--zeros",
        action="append",
        metavar="FORMULA",
        help='the terms of the logit of a structural zero, such as "~ 1"',
    )
    add("--censored", metavar="COLUMN", help="holds left or -1, none or 0, and right or 1")
    add("--weights", metavar="COLUMN", help="multiplies each row's log density")
    add("--row-order", action="store_true", help="take rows as consecutive, whatever their times")
    group = parser.add_argument_group("fitting")
    method = group.add_mutually_exclusive_group().add_argument
    method(
        "--bayes",
        dest="method",
        action="store_const",
        const="bayes",
        help="sample the posterior (default)",
    )
    method("--ml", dest="method", action="store_const", const="ml", help="maximise the likelihood")
    add = group.add_argument
    add("--draws", type=int, metavar="N", help="kept draws of each chain")
    add("--chains", type=int, metavar="N", help="the number of chains")
    add("--tune", type=int, metavar="N", help="draws of each chain that adapt the moves")
    add("--cores", type=int, metavar="N", help="threads; the draws do not depend on it")
    add("--exact", action="store_true", help="with --ml, fit every candidate threshold")
    add("--quiet", action="store_true", help="show no progress bar")


def _count_or_column(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _saved_fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", metavar="FIT", help=_FIT)


def _table(parser: argparse.ArgumentParser) -> None:
    tables = ("coefficients", "thresholds", "regimes")
    parser.add_argument("--table", choices=tables, help="print only this table")


def _forecast(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--steps", type=int, required=True, metavar="N", help="how far to forecast")
    add("--history", metavar="FILE", help="newer data to start from, without a refit")
    add(
        "--resample", action="store_true", help="draw the columns that --future lacks from the past"
    )
    add("--paths", type=int, metavar="N", help="the number of simulated paths")
    add("--scale", choices=("response", "data"), help="report log(y), say (default), or y itself")
    add("--above", type=float, metavar="LEVEL", help="add the probability of exceeding this level")


def _compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("fits", nargs="+", metavar="FIT", help=f"{_FIT}; two or more, fitted in the same way")
    add(
        "--criterion",
        choices=("loo", "lfo", "bic", "aic"),
        help="loo (default) or lfo for Bayesian fits; bic (default) or aic for the others",
    )


def _spectrum(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=_DATA)
    add(
        "--column",
        metavar="EXPRESSION",
        help='such as flow or "log(flow)"; needed if there are several',
    )
    estimators = ("smoothed", "periodogram", "lag-window", "ar")
    add("--estimator", choices=estimators, default="smoothed", help="smoothed by default")
    add("--kernel", help="smoothed: the weights of neighbouring frequencies")
    add("--half-width", type=int, metavar="H", help="smoothed: frequencies on either side")
    add("--window", help="lag-window: such as parzen or bartlett")
    add("--max-lag", type=int, metavar="Q", help="lag-window: the last lag used")
    add("--order", type=int, metavar="P", help="ar: the order of the autoregression")
    add("--detrend", help="what to remove first: mean (default) or linear")
    add("--taper", type=float, metavar="SHARE", help="the share of the series to taper")
    add("--gaps", help="missing values: raise (default), modulate or zero")
    add("--row-order", action="store_true", help="take rows as consecutive, whatever their times")


def _report(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", metavar="HTML", help="the file to write")
    add("--title", help="the page's heading")
    add("--steps", type=int, metavar="N", help="how far the report forecasts")


def _future(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--future", metavar="FILE", help="later values of the other columns")
    _csv(parser)


def _seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seed", dest="random_seed", type=int, metavar="N", help="makes the result repeatable"
    )


def _prob(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prob", type=float, metavar="P", help="the probability of the intervals")


def _format(parser: argparse.ArgumentParser) -> None:
    formats = ("table", "csv", "json")
    parser.add_argument("--format", choices=formats, default="table", help="table by default")


class _Select(argparse.Action):
    def __call__(self, parser: Any, given: Any, text: Any, option: str | None = None) -> None:
        column, equals, value = text.partition("=")
        if not equals:
            parser.error(f"{option} takes COLUMN=VALUE, not {text!r}")
        vars(given).setdefault(self.dest, {})[column] = value


def _csv(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the data; most are detected unless given")
    add = group.add_argument
    add(
        "--time",
        action="append",
        metavar="COLUMN",
        help="the column of times; repeat it for several, such as --time Jahr --time month=Monat",
    )
    add("--time-zone", metavar="ZONE", help="the zone of local times, such as America/Chicago")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    missing = group.add_mutually_exclusive_group().add_argument
    missing(
        "--missing",
        action="append",
        metavar="VALUE",
        help="a number or word that stands for a missing value; may be repeated",
    )
    missing(
        "--no-missing",
        dest="missing",
        action="store_const",
        const=[],
        help="values such as -999 are data",
    )
    add("--select", action=_Select, metavar="COLUMN=VALUE", help="keep the rows of one series")
    add("--wide", action=argparse.BooleanOptionalAction, help="time runs across the columns")
    add("--sheet", metavar="NAME", help="the sheet of a spreadsheet")
    add("--separator", metavar="CHARACTER", help="such as ';' or tab")
    add("--decimal", metavar="MARK", help="'.' or ','")
    add("--encoding", help="such as cp1252; needed unless the text is Unicode")
    add("--header-line", type=int, metavar="N", help="the line with the column names, from 1")
    add("--names", type=lambda text: text.split(","), metavar="A,B,...", help="name the columns")
    add("--skip-rows", type=int, metavar="N", help="rows to pass over under the header")
    add("--comment", metavar="TEXT", help="what comment lines start with")
    add("--short-rows", action="store_true", help="rows may leave off their last cells")


_COMMANDS: dict[str, tuple] = {
    "fit": ("Fit a model and print its summary.", _fit, _seed, _table, _prob, _format, _csv),
    "summary": ("Print the summary of a saved fit.", _saved_fit, _table, _prob, _format),
    "forecast": (
        "Forecast from a saved fit.",
        _saved_fit,
        _forecast,
        _future,
        _seed,
        _prob,
        _format,
    ),
    "compare": ("Rank saved fits by how well they predict.", _compare, _seed, _format),
    "spectrum": ("Estimate the spectrum of a series.", _spectrum, _prob, _format, _csv),
    "report": ("Write a saved fit's HTML report.", _saved_fit, _report, _future, _seed, _prob),
}
