import html
import re

import pytest
from markdown_it import MarkdownIt

import bayes_dgtm as dg

NAME = r"a|b_*c* <i>$x$ 5% \d & {e}#"


@pytest.fixture(scope="module")
def fit():
    data = dg.load_data("airquality").rename(columns={"wind": NAME})
    options = {"threshold": "temp", "delay": 0, "shared": {"dispersion": ["Intercept"]}}
    return dg.DGTM(f"log(ozone) ~ `{NAME}`", data, **options).fit_ml()


def test_markdown_renders_the_regimes_side_by_side_and_names_as_text(fit):
    page = MarkdownIt("commonmark").enable("table").render(fit.summary().to_markdown())
    rows = [re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row) for row in page.split("<tr>")[1:]]
    assert rows[0] == ["", "Regime 1", "Regime 2", "Shared"]
    term, first, second, shared = map(html.unescape, rows[3])
    assert (term, shared) == (f"`{NAME}`", "")
    slopes = fit.coefficients()["estimate"].iloc[[1, 3]].tolist()
    assert [float(cell.split()[0]) for cell in (first, second)] == pytest.approx(slopes, rel=0.01)
    assert not re.search("<(i|em|code)>", page)
    for text in (
        f"{fit.regime_probabilities()[1].sum():.0f} rows",
        f"AIC {fit.aic:.2f}",
        "temp[t]",
    ):
        assert text in page


def test_latex_escapes_names(fit):
    text = fit.summary().to_latex()
    assert r"a$|$b\_{*}c{*} $<$i$>$\$x\$ 5\% \textbackslash{}d \& \{e\}\#" in text
    rows = [row for row in text.split(r"\bottomrule")[0].splitlines() if " & " in row]
    assert {len(re.findall(r"(?<!\\)&", row)) for row in rows} == {3}
    assert text.isascii()


@pytest.mark.parametrize("regimes", [1, 2, 3])
def test_a_posterior_has_a_column_for_each_regime(regimes):
    model = dg.DGTM(
        "cases ~ lag(log1p(cases))", dg.load_data("polio"), family="poisson", regimes=regimes
    )
    text = (
        model.fit(500, chains=2, cores=1, random_seed=0, progressbar=False).summary().to_markdown()
    )
    assert text.splitlines()[0].count("|") == regimes + 2
    assert ("90%" in text) == (regimes > 1)
    with pytest.raises(dg.ModelError, match="fit's summary"):
        model.summary().to_latex()
