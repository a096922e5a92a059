from pathlib import Path

import numpy as np
import pytest

import bayes_dgtm as dg

MODELS = Path(__file__).parents[1] / "models"
# The delay and the rows used.
EXPECTED = {
    "airquality": (0, 111),
    "lynx": (2, 112),
    "paper": (2, 400),
    "polio": (2, 166),
    "river": (0, 1094),
    "sunspots": (8, 280),
}
LYNX = 'data = "lynx"\nformula = "lynx ~ lag(lynx, 1)"\n'


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_models_fit(path):
    model = dg.read_model(path)
    assert (model.fit_ml().delay, len(model.time)) == EXPECTED[path.stem]


def test_the_papers_file_is_the_papers_design():
    model, design = dg.read_model(MODELS / "paper.toml"), dg.paper_design(400, random_seed=1)
    assert model.specification == design.model().specification
    np.testing.assert_allclose(model.table.frame, design.data, rtol=1e-5)


def test_a_file_gives_the_model_that_the_constructor_gives():
    model = dg.DGTM(
        "ozone ~ temp + wind + solar",
        dg.load_data("airquality"),
        family="gamma",
        threshold="wind",
        delay=0,
        shared={"mean": ["solar"], "dispersion": ["Intercept"]},
        priors={"mean": {"temp": dg.Prior("Normal", mu=0, sigma=0.1)}},
    )
    assert repr(dg.read_model(MODELS / "airquality.toml")) == repr(model)


def test_data_lie_relative_to_the_file_and_are_read_with_its_options(tmp_path):
    dg.load_data("river")[:12].to_csv(tmp_path / "flow.csv", date_format="%d/%m/%Y")
    (tmp_path / "models").mkdir()
    (tmp_path / "models/flow.toml").write_text(
        'data = "../flow.csv"\nformula = "flow_vat ~ 1"\nregimes = 1\ntime = "date"\n'
        'subset = [1972-01-02, 1972-01-03, 1972-01-05]\n[csv]\ndate_format = "%d/%m/%Y"\n'
    )
    assert dg.read_model(tmp_path / "models/flow.toml").time.day.tolist() == [2, 3, 5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LYNX + "delays = 2", "not 'delays'. Did you mean 'delay'"),
        (LYNX + "[fit]\ndraw = 2", r"\[fit\].*Did you mean 'draws'"),
        (LYNX + "[fit]\nmethod = 'mcmc'", "`method`"),
        (LYNX + "[csv]\nsep = ';'", r"\[csv\]"),
        ('data = "a.csv"\nformula = "y ~ 1"\n[csv]\nencoding = 8', "`encoding` must be text"),
        ('data = "~data/l.csv"\nformula = "y ~ 1"', "l.csv. No such file"),
        ('data = "a\\u0000.csv"\nformula = "y ~ 1"', "NUL"),
        pytest.param(LYNX + "trim = " + "9" * 400, "beyond the limit", id="huge"),
        pytest.param(LYNX + "delay = " + "[" * 600 + "]" * 600, "nest", id="deeper"),
        pytest.param(LYNX + "delay = " + "[" * 100 + "]" * 100, "nest", id="deep"),
        (LYNX + "fit = 3", "table"),
        (LYNX + "trim = 0.7", "model.toml: `trim` must be a number from 0 to 0.5"),
        (LYNX + "delay = [1", "not a TOML model file"),
        ('data = "lynx"', "needs a line formula"),
        ('data = 3\nformula = "y ~ 1"', "`data`"),
        ('data = "absent.csv"\nformula = "y ~ 1"', "absent.csv. No such file"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "model.toml").write_text(text)
    with pytest.raises(dg.DGTMError, match=message):
        dg.read_model(tmp_path / "model.toml")
