"""Codes for missing values are refused until they are declared, and true extremes are not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayes_dgtm as dg
from bayes_dgtm.data.table import as_table

RNG = np.random.default_rng(0)
TEMPERATURE, FLOW = RNG.normal(5, 8, 200).round(1), RNG.lognormal(6, 1, 200).round(1)


def with_value(values, value, count):
    values = values.copy()
    values[10 : 10 + 3 * count : 3] = value
    return values


@pytest.mark.parametrize(
    ("values", "code", "count"),
    [
        (TEMPERATURE, -999, 1),
        (TEMPERATURE, -99.99, 2),
        (TEMPERATURE.astype(np.float32), -99.99, 2),
        (TEMPERATURE, 9999.9, 1),
        (TEMPERATURE, -555, 6),
        (TEMPERATURE, 4000, 6),
        (FLOW, -999, 1),
        (FLOW, -9999, 40),
    ],
)
def test_a_code_is_refused_until_it_is_declared_either_way(values, code, count):
    data = {"y": with_value(values, code, count)}
    with pytest.raises(dg.DataError, match=rf"'y' holds {code} .*missing=\[{code}\]"):
        as_table(data).values("y")
    for missing in (code, [str(code)], {"y": code}):
        assert_array_equal(
            as_table(data, missing=missing).values("y"), with_value(values, np.nan, count)
        )
    for missing in ([], {"y": []}):
        assert_array_equal(as_table(data, missing=missing).values("y"), data["y"])


@pytest.mark.parametrize(
    "values",
    [
        with_value(FLOW + 1e5, 0, 50),
        with_value(TEMPERATURE + 500, 0.05, 50),
        with_value(np.log(FLOW), np.log(1e-6), 50),
        with_value(FLOW, 999, 5),
        with_value(FLOW, 1e6, 1),
        np.minimum(TEMPERATURE + 95, 99.9),
        RNG.integers(0, 2, 200) * 100.0,
    ],
)
def test_floors_ceilings_and_floods_are_data(values):
    assert_array_equal(as_table({"y": values}).values("y"), values)


def test_one_code_does_not_hide_another():
    y = np.r_[TEMPERATURE, -999, -9999]
    with pytest.raises(dg.DataError, match="holds -999 once"):
        as_table({"y": y}, missing=-9999).values("y")


def test_a_model_checks_the_columns_it_reads_and_its_later_rows(tmp_path):
    data = pd.DataFrame({"y": with_value(TEMPERATURE, -999, 2), "x": FLOW, "unused": -999.0})
    data.loc[5:, "unused"] = FLOW[5:]
    with pytest.raises(dg.DataError, match="'y' holds -999"):
        dg.DGTM("y ~ x", data)
    model = dg.DGTM("y ~ x", data, regimes=1, missing={"y": -999})
    assert len(model.time) == len(model.replace(data=data).time) == 198
    model.fit_ml().save(tmp_path / "fit.nc")
    fit = dg.load(tmp_path / "fit.nc")
    assert np.isnan(fit.model.table.append({"y": [-999], "x": [1]}).values("y")[-1])
    with pytest.raises(dg.DataError, match="'x' holds -9999 once"):
        fit.forecast(1, {"x": [-9999]})
    with pytest.raises(dg.DataError, match="`missing`: There is no column 'Y'"):
        model.replace(missing={"Y": -999})


def test_words():
    def model(word, count=2, **options):
        data = {"y": with_value(FLOW.astype(str), word, count)}
        return dg.DGTM("y ~ 1", data, regimes=1, **options)

    with pytest.raises(dg.DataError, match=r"missing=\['Ice'\]"):
        model("Ice")
    assert len(model("Ice", missing="Ice").time) == 198
    with pytest.raises(dg.DataError, match=r"'<0.05'.*looks censored"):
        model("<0.05")
    mostly = {"y": FLOW, "x": np.where(FLOW < 500, "<500", FLOW.astype(str))}
    with pytest.raises(dg.DataError, match="looks censored"):
        dg.DGTM("y ~ x", mostly)


def test_a_label_typed_in_two_ways():
    data = {"y": TEMPERATURE, "site": with_value(RNG.choice(["North", "South"], 200), "NORTH", 3)}
    with pytest.raises(dg.DataError, match="Spell them alike"):
        dg.DGTM("y ~ site", data, regimes=1)
    assert len(dg.DGTM("y ~ C(site)", data, regimes=1).design.coefficients) == 4
