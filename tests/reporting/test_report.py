from html.parser import HTMLParser

import matplotlib.pyplot as plt
import pytest

import bayes_dgtm as dg


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def attributes(self, name):
        return [attrs[name] for _, attrs in self.tags if name in attrs]


def test_a_bayesian_report_is_whole_and_keeps_names_as_text(awkward_fit, awkward_name, tmp_path):
    page = Page(awkward_fit.report(tmp_path / "fit.html", title="<script>x</script>"))
    sections = ["model", "regimes", "estimates", "convergence", "checks", "spectrum", "forecast"]
    assert page.attributes("id") == sections
    assert page.attributes("href") == [f"#{name}" for name in sections]
    assert [source[:22] for source in page.attributes("src")] == ["data:image/png;base64,"] * 8
    assert not {"script", "b"} & {tag for tag, _ in page.tags}
    assert awkward_name in page.text
    assert f"{awkward_fit.loo().elpd:.1f}" in page.text
    # The lag of x reaches one step past the data, and no further.
    assert "The forecast can go no further. Values are needed for 'x'" in page.text
    assert not plt.get_fignums()


def test_an_ml_report_forecasts_only_with_its_covariates(tmp_path):
    data = dg.load_data("river")[:80]
    fit = dg.DGTM("flow_jok ~ temp", data[:77], regimes=1).fit_ml()
    without = Page(fit.report(tmp_path / "fit.html"))
    assert without.attributes("id") == ["model", "estimates", "checks", "spectrum", "forecast"]
    assert "There is no forecast. Values are needed for 'temp'" in without.text
    given = Page(fit.report(tmp_path / "fit.html", future=data[77:]))
    assert f"{data.index[-1]:%Y-%m-%d}" in given.text
    assert "Values are needed" not in given.text


def test_a_missing_folder_is_refused(awkward_fit, tmp_path):
    with pytest.raises(dg.DataError, match="folder that exists"):
        awkward_fit.report(tmp_path / "absent" / "fit.html")
