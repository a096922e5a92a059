import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bayes_dgtm.data.table import as_table
from bayes_dgtm.errors import DataError, FormulaError
from bayes_dgtm.formulas import Expression, Source, Terms, normalise, split_formula

N = 120
_rng = np.random.default_rng(1)
FULL = pd.DataFrame(
    {
        "y": _rng.gamma(4, 1, N),
        "x": _rng.normal(size=N),
        "pop": _rng.uniform(5, 9, N),
        "g": _rng.choice(list("abc"), N),
        "h": _rng.choice(list("uv"), N),
        "k": _rng.integers(1, 4, N),
    },
    index=pd.date_range("2020-01-01", periods=N),
)
GAPPED = FULL.drop(FULL.index[40]).asfreq("D")
TABLE = as_table(FULL.drop(FULL.index[40]))
y, x, g = GAPPED["y"], GAPPED["x"], GAPPED["g"]


@pytest.mark.parametrize(
    ("text", "expected", "lags"),
    [
        ("lag(np.log(y), k=2)", np.log(y).shift(2), {"y": (2,)}),
        ("diff(diff(y), 7)", y.diff().diff(7), {"y": (0, 1, 7, 8)}),
        ("rolling_mean(lag(y), 3)", y.shift().rolling(3).mean(), {"y": (1, 2, 3)}),
        ("rolling_sum(x > 0, 2)", (x > 0).where(x.notna()).rolling(2).sum(), {"x": (0, 1)}),
        ("scale(lag(y))", (y.shift() - y.shift().mean()) / y.shift().std(), {"y": (1,)}),
        ("{2 * y^2 - x}", 2 * y**2 - x, {"y": (0,), "x": (0,)}),
        ("x > 0 & y < 4", ((x > 0) & (y < 4)).where(x.notna()), {"x": (0,), "y": (0,)}),
        ("-1 < x <= 1", x.between(-1, 1).where(x.notna()), {"x": (0,)}),
        ("where(x > 0, sqrt(x), 0)", np.sqrt(x.clip(lower=0)), {"x": (0,)}),
        ("round(maximum(x, 0), 1)", x.clip(lower=0).round(1), {"x": (0,)}),
        ("lag(g) == 'a'", (g == "a").where(g.notna()).shift(), {"g": (1,)}),
        ("g not in ['a', 'b']", (g == "c").where(g.notna()), {"g": (0,)}),
        ("x**0", x * 0 + 1, {"x": (0,)}),
        ("sin(np.pi * trend() / 9)", np.sin(np.pi * np.arange(1, N + 1) / 9), {}),
        ("weekday() >= 5", FULL.index.day_of_week >= 5, {}),
    ],
)
def test_expressions_match_pandas(text, expected, lags):
    expression = Expression(text, TABLE)
    assert_allclose(expression.values, np.asarray(expected, dtype=float), atol=1e-12)
    assert expression.lags == lags
    assert_array_equal(Expression(expression.name, TABLE).values, expression.values)


@pytest.mark.parametrize(
    "text",
    [
        "x + np.sin(y) + I(x**2)",
        "0 + g + h",
        "g * h * x",
        "g:h",
        "g:h - 1",
        "g + g:h",
        "x:g",
        "g / x",
        "g:h + g",
        "(x + y + g)**2 - x:y",
        "C(k) + C(k):x",
        "poly(x, 3) + center(y) + scale(pop)",
        "bs(x, df=5):h",
        "bs(x, knots=[0], degree=2)",
        "cr(x, df=4, constraints='center') + cc(y, df=3, constraints='center')",
    ],
)
def test_matrices_match_formulaic(text):
    ours, theirs = Terms(text, as_table(FULL)), model_matrix(text, FULL)
    theirs = theirs.rename(columns=normalise)
    assert sorted(ours.names) == sorted(theirs.columns)
    assert_allclose(ours.matrix, theirs[list(ours.names)], atol=1e-12)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.sets(st.sampled_from(["g", "h", "C(k)", "x"]), min_size=1, max_size=3), min_size=1),
    st.booleans(),
)
def test_categorical_coding_has_full_rank_and_the_whole_span(terms, intercept):
    text = " + ".join([str(int(intercept)), *(":".join(sorted(term)) for term in terms)])
    matrix = Terms(text, as_table(FULL)).matrix
    redundant = model_matrix(text, FULL, ensure_full_rank=False).to_numpy(float)
    rank = np.linalg.matrix_rank
    assert matrix.shape[1] == rank(matrix) == rank(redundant) == rank(np.c_[matrix, redundant])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(-99, 99) | st.none(), min_size=1, max_size=40), st.integers(1, 9))
def test_rolling_sums_of_decimals_are_exact(tenths, window):
    whole = pd.Series(tenths, dtype=float)
    rolling = Expression(f"rolling_sum(y, {window})", as_table(whole / 10, missing=[]))
    assert_array_equal(rolling.values, whole.rolling(window).sum().round() / 10)


def test_an_outlier_stays_in_its_own_windows():
    values = np.r_[1e18, FULL["x"]]
    rolling = Expression("rolling_sum(y, 5)", as_table({"y": values})).values
    assert_allclose(rolling[5:], FULL["x"].rolling(5).sum()[4:], atol=1e-12)


def test_names_and_order():
    terms = Terms("~ x:lag(y,[4,2]) + lag(np.log(y), range(1, 4)) - lag(log(y), 2) + x + 1", TABLE)
    assert terms.names == (
        "Intercept",
        "x:lag(y, 4)",
        "x:lag(y, 2)",
        "lag(log(y), 1)",
        "lag(log(y), 3)",
        "x",
    )
    assert terms.term_of[:3] == ("Intercept", "x:lag(y, [4, 2])", "x:lag(y, [4, 2])")
    assert terms.lags == {"x": (0,), "y": (1, 2, 3, 4)}
    assert_array_equal(terms.matrix[:, 1], x * y.shift(4))
    assert Terms("0 + log(lag(y, [1, 2]))", TABLE).names == ("log(lag(y, 1))", "log(lag(y, 2))")
    assert normalise(' lag(np.log(y),k=1) : C(g,ref="b")[T.a]') == (
        "lag(log(y), 1):C(g, ref='b')[T.a]"
    )
    assert all(normalise(name) == name for name in Terms("g * fourier(7, 2)", TABLE).names)


def test_split_formula():
    assert split_formula("`a~b` ~ I(~(x > 0))") == ("`a~b`", "I(~(x > 0))")
    assert split_formula(" ~ eta") == split_formula("eta") == (None, "eta")


def test_awkward_columns():
    frame = pd.DataFrame({"flow (m³/s)": [1, 2], "yield": [3, 4], "a.b": [True, False], "µ": 5})
    table = as_table(frame.assign(unused=[np.inf, 0], lists=[[1], [2]]))
    terms = Terms("0 + abs(`flow (m³/s)`) + yield + I(a.b + µ)", table)
    assert_array_equal(terms.matrix, [[1, 3, 6], [2, 4, 5]])
    assert Expression("flow (m³/s)", table).column == "flow (m³/s)"
    assert Expression("yield", table).is_integer
    assert not Expression("yield / 2", table).is_integer


def test_numeric_time_is_a_variable_that_continues():
    table = as_table({"year": [1990, 1991, 1993], "y": [1, 2, 3]}, time="year")
    assert_array_equal(Expression("year", table).at(Source.of(table, 1), [2, 4]), [1992, 1994])


def test_offset_and_eta():
    terms = Terms("eta + x + offset(log(pop)) + offset(lag(x))", TABLE, allow_eta=True)
    assert (terms.names, terms.has_eta) == (("Intercept", "x"), True)
    assert terms.lags == {"x": (0, 1), "pop": (0,)}
    assert_allclose(terms.offset, np.log(GAPPED["pop"]) + x.shift())
    assert Terms("x", TABLE).offset is None
    for text in ("eta:x", "log(eta)"):
        with pytest.raises(FormulaError, match="term of its own"):
            Terms(text, TABLE, allow_eta=True)
    with pytest.raises(FormulaError, match="ambiguous"):
        Terms("eta", TABLE.with_column("eta", x), allow_eta=True)


def test_fourier_continues_and_drops_the_zero_sine():
    terms = Terms("0 + fourier(4, 2)", TABLE)
    assert terms.names == ("fourier(4, 2)[sin1]", "fourier(4, 2)[cos1]", "fourier(4, 2)[cos2]")
    assert_allclose(terms.at(Source.of(TABLE), [4001])[0], [[1, 0, -1]], atol=1e-15)


def test_categories():
    table = TABLE.with_column("g", pd.Categorical(g, ["c", "unused", "b", "a"]))
    terms = Terms("lag(g)", table)
    assert terms.names[1:] == ("lag(g, 1)[T.b]", "lag(g, 1)[T.a]")
    assert_array_equal(terms.matrix[:, 2], (g == "a").where(g.notna()).shift().astype(float))
    assert [name[-2] for name in Terms("C(g, ref='b')", TABLE).names[1:]] == ["a", "c"]
    assert_array_equal(
        Terms("C(g, 'sum')", as_table(FULL)).matrix, model_matrix("C(g, contr.sum)", FULL)
    )
    assert len(Terms("month()", TABLE).names) == 4
    later = Source.of(table.append({"g": ["unused", "a"]}))
    with pytest.raises(DataError, match="'unused' at 2020-05-01"):
        terms.at(later, [N + 1])


@pytest.mark.parametrize("spline", ["bs(x, df=5)", "cr(x, df=4)"])
def test_splines_have_full_rank_and_continue_as_lines(spline):
    terms = Terms(spline, as_table(FULL))
    assert np.linalg.matrix_rank(terms.matrix) == len(terms.names)
    edge = FULL["x"].max() + np.array([-1e-6, 0, 10, 20])
    matrix, _ = terms.at(Source(FULL.index, {"x": edge}), range(4))
    slopes = np.diff(matrix, axis=0) / np.diff(edge)[:, None]
    assert_allclose(slopes, slopes[[0, 0, 0]], atol=1e-4)


RICH = (
    "scale(lag(log(y), [1, 3])) * g + bs(lag(y), df=4) + cr(lag(y, 2), df=3) + poly(diff(y), 2)"
    " + cc(y, df=3) + rolling_mean(rolling_sum(y, 2), 4) + where(y > 4, y, x) + fourier(7, 1)"
    " + weekday() + C(y > 4) + offset(log(y))"
)


def test_paths_in_a_window_match_one_path_at_a_time():
    terms = pickle.loads(pickle.dumps(Terms(RICH, TABLE)))
    start, rows = N - 12, np.array([N - 1, N - 3, N - 2])
    paths = y.to_numpy() * np.array([[1.0], [0.3], [7.0]])
    source = Source.of(TABLE).with_column("y", paths[:, start:], start)
    matrix, offset = terms.at(source, rows)
    assert_allclose(matrix[0], terms.matrix[rows], atol=1e-12)
    for path, values in enumerate(paths):
        alone = terms.at(Source.of(TABLE.with_column("y", values)), np.arange(N))
        assert_allclose(matrix[path], alone[0][rows], atol=1e-12)
        assert_allclose(offset[path], alone[1][rows])
        assert_allclose(terms.at(source, rows[:1])[0][path], alone[0][rows[:1]], atol=1e-12)
    assert terms.at(source, [])[0].shape == (3, 0, len(terms.names))


@pytest.mark.filterwarnings("error")
def test_runaway_paths_raise_nothing():
    paths = np.repeat([[np.inf], [np.nan], [-1.0], [1e308]], 10, axis=1)
    matrix, _ = Terms(RICH, TABLE).at(Source.of(TABLE).with_column("y", paths, N - 10), [N - 1])
    assert not np.isfinite(matrix).all(axis=-1).any()


def test_one_row_does_not_touch_the_whole_axis():
    terms = Terms("lag(log(y)) + rolling_mean(lag(y), 5)", TABLE)
    source = Source(TABLE.time, {"y": np.broadcast_to(1.0, (10, 1_000_000))})
    tracemalloc.start()
    matrix, _ = terms.at(source, [900_000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    assert_array_equal(matrix[:, 0], [[1, 0, 1]] * 10)


@pytest.mark.parametrize(
    "text",
    [
        "y",
        "log10(y)",
        "diff(log(y), 2)",
        "I(2*(sqrt(y+1)-1))",
        "log(y/pop)",
        "scale(y)",
        "(y**0.3 - 1) / 0.3",
        "1 - 1/y",
        "-log1p(y) + x",
        "2**y",
        "logit(y / 100)",
        "log(y / lag(y))",
    ],
)
def test_inverse_and_jacobian(text):
    response, source = Expression(text, TABLE), Source.of(TABLE)
    assert (response.column, response.invertible) == ("y", True)
    recovered = response.invert(response.values, source, np.arange(N))
    assert_allclose(recovered, y.where(~np.isnan(response.values)))
    nudged = np.tile(y, (2, 1))
    nudged[:, 9] += [-1e-6, 1e-6]
    slope = np.diff(response.at(source.with_column("y", nudged), [9])[:, 0]) / 2e-6
    assert_allclose(response.log_jacobian()[9], np.log(np.abs(slope)), atol=1e-6)


@pytest.mark.parametrize("text", ["abs(x)", "x**2", "y + log(y)", "y > 1", "lag(y)", "0 * y"])
def test_what_cannot_be_inverted(text):
    expression = Expression(text, TABLE)
    assert not expression.invertible
    with pytest.raises(FormulaError, match="one-to-one"):
        expression.log_jacobian()


@pytest.mark.parametrize(
    ("text", "values", "message"),
    [
        ("lag(log(y))", [1, 0, 2], r"log\(y\) is infinite at 2020-01-02, where y is 0"),
        ("lag(log(y))", [1, 2, -1], r"log\(y\) is undefined at 2020-01-03"),
        ("I(1 / (1 / y))", [1, 0, 2], "1 / y is infinite at 2020-01-02"),
        ("where(y < 2, log(y), 0)", [1, 0, 2], "2020-01-02"),
        ("y:lag(y)", [1, 1e200, 1e200], "infinite at 2020-01-03"),
        ("lag(y)", [1, 2, np.inf], "'y' is infinite at 2020-01-03"),
        ("y", ["1.5", "n/a", "2"], "'y' looks numeric, but has the text 'n/a' at 2020-01-02"),
        ("log(y)", [1.5, 2, "?"], r"'\?' at 2020-01-03"),
        ("y", ["1.5", "1", "2"], "stored as text"),
        ("y", ["a", "a", None], "at least two categories"),
        ("y", [[1], [2], [3]], "needs numbers"),
        ("scale(y)", [2, 2, 2], "always 2"),
        ("scale(lag(y, 3))", [1, 2, 3], "missing in all 3 rows"),
    ],
)
def test_bad_values(text, values, message):
    with pytest.raises(DataError, match=message):
        Terms(text, as_table(pd.Series(values, FULL.index[:3])))


def test_c_takes_numeric_text_as_categories():
    assert len(Terms("C(y)", as_table({"y": ["1", "2", "3+", "1"]})).names) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Pop", "Did you mean 'pop'.*y, x, pop"),
        ("lagg(y)", r"Did you mean lag\(\)"),
        ("__import__('math')", "not a formula function"),
        ("np.load('x')", "not a formula function"),
        ("I((1).real)", "may hold only"),
        ("I(y[0])", "may hold only"),
        ("log(*y)", "may hold only"),
        ("I([v for v in y])", "Cannot read"),
        ("I(9**9**9)", "not a finite number"),
        ("lag(y, 9**9**9)", "not a finite number"),
        ("lag(y, range(10**9))", "from 1 to 200"),
        ("(x + y + pop + k)**50", "too many interactions"),
        ("lag(x, range(150)) : lag(y, range(150))", "too many interactions"),
        ("lag(x, range(150)) + lag(y, range(150))", "limit is 200"),
        ("bs(x, df=10**6)", "from 1 to 200"),
        ("lag(lag(y, 9000), 9000)", "limit is 10,000"),
        ("diff(" * 30 + "y" + ")" * 30, "operations"),
        ("abs(" * 100 + "y" + ")" * 100, "nested"),
        ("lag(y, -1)", "whole number from 0"),
        ("lag(y, 1.5)", "whole number"),
        ("lag(y, [])", "at least one lag"),
        ("rolling_mean(y)", r"Write rolling_mean\(x, w\)"),
        ("fourier(4, 3)", "at most half"),
        ("x**2", r"I\(x\*\*2\)"),
        ("x y", "operator stands between"),
        ("x +", "Cannot read"),
        ("x > 0", r"inside I\("),
        ("log(y", "never closed"),
        ("", "no terms"),
        ("y ~ x", "left of ~"),
        ("log(g)", "categorical where a number"),
        ("log(poly(x, 2))", "several columns"),
        ("x:offset(y)", "term of its own"),
        ("eta", "only for dispersion"),
        ("C(g, ref='z')", "not among its levels"),
        ("bs(maximum(x, 0), df=9)", "knots coincide"),
        ("cr(x)", "'df' or 'knots'"),
    ],
)
def test_bad_formulas(text, message):
    with pytest.raises(FormulaError, match=message):
        Terms(text, TABLE)
