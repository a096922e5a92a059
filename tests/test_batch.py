import os
import pickle
import signal
import subprocess
import sys
import warnings

import joblib
import numpy as np
import pytest
import scipy.linalg  # noqa: F401 (loads a second BLAS)
from joblib.externals.loky import get_reusable_executor
from threadpoolctl import threadpool_info

import bayes_dgtm as dg
from bayes_dgtm.utils.parallel import run_tasks

pytestmark = pytest.mark.filterwarnings("ignore::bayes_dgtm.ConvergenceWarning")

FORMULA = "log10(lynx) ~ lag(log10(lynx), [1, 2])"
SHORT = {"draws": 20, "chains": 2, "tune": 10, "random_seed": 1, "progressbar": False}
ML = {"method": "ml", "progressbar": False}


@pytest.fixture(scope="module")
def models():
    lynx = dg.load_data("lynx")
    return {f"from {start}": dg.DGTM(FORMULA, lynx[start:]) for start in (0, 5, 10, 15)}


@pytest.fixture
def fitted(monkeypatch):
    """List the models that were really fitted in this process."""
    calls = []

    def counted(method):
        def fit(model, **options):
            calls.append(model)
            return method(model, **options)

        return fit

    for name in ("fit", "fit_ml"):
        monkeypatch.setattr(dg.DGTM, name, counted(getattr(dg.DGTM, name)))
    return calls


def with_fit_ml(model, fit_ml):
    kind = type("Rigged", (dg.DGTM,), {"fit_ml": fit_ml, "__module__": "__main__"})
    return kind(data=model.table, **model.arguments)


def draws(fit):
    return fit.parameters.coefficients


def test_tasks_return_in_order_and_have_one_thread():
    def task(item):
        return item, {pool["num_threads"] for pool in threadpool_info()}

    assert run_tasks(task, range(5)) == [(item, {1}) for item in range(5)]
    assert run_tasks(abs, range(0, -50, -1), n_jobs=2) == list(range(50))
    with pytest.raises(dg.ModelError, match="n_jobs"):
        run_tasks(abs, [1], n_jobs=0)


def test_draws_depend_on_the_name_but_not_on_workers_or_order(models):
    twins = dict.fromkeys("ab", models["from 0"])
    here = dg.fit_many(twins, n_jobs=1, **SHORT)
    with pytest.warns(dg.ConvergenceWarning, match="^[abc]: "):
        there = dg.fit_many(dict.fromkeys("cba", twins["a"]), n_jobs=2, **SHORT)
    assert list(there) == ["c", "b", "a"]
    assert not np.array_equal(draws(here["a"]), draws(here["b"]))
    for name in twins:
        np.testing.assert_array_equal(draws(here[name]), draws(there[name]))


def test_failures_and_warnings_come_back_by_name(models):
    def fail(self, exact):
        warnings.warn("Look again.", dg.DGTMWarning, stacklevel=1)
        raise ZeroDivisionError("no luck")

    # loky warns when it replaces a worker that earlier tests have grown, so start with new ones.
    get_reusable_executor().shutdown(wait=True)
    batch = {"bad": with_fit_ml(models["from 0"], fail), **models}
    with pytest.warns(dg.DGTMWarning) as caught:
        fits = dg.fit_many(batch, n_jobs=2, **ML)
    assert list(fits) == list(models)
    assert fits.failures == {"bad": "ZeroDivisionError: no luck"}
    messages = [str(warning.message) for warning in caught]
    assert messages == ["bad: Look again.", "bad: The fit failed. ZeroDivisionError: no luck"]


def test_a_killed_worker_costs_only_the_fit_that_kills_it(models):
    parent = os.getpid()

    def die(self, exact):
        assert os.getpid() != parent
        os.kill(os.getpid(), signal.SIGKILL)

    first, *others = models.items()
    batch = dict([first, ("fatal", with_fit_ml(first[1], die)), *others])
    with pytest.warns(dg.DGTMWarning, match="fatal: The fit failed. TerminatedWorkerError"):
        fits = dg.fit_many(batch, n_jobs=2, **ML)
    assert (list(fits), list(fits.failures)) == (list(models), ["fatal"])


def test_a_killed_run_resumes(models, tmp_path, fitted):
    script = """if True:
        import os, pickle, signal, sys, bayes_dgtm as dg
        models, fit_ml = pickle.load(sys.stdin.buffer), dg.DGTM.fit_ml
        def fit_or_die(model, exact=False):
            if model is models["from 10"]:
                os.kill(os.getpid(), signal.SIGKILL)
            return fit_ml(model, exact)
        dg.DGTM.fit_ml = fit_or_die
        dg.fit_many(models, method="ml", n_jobs=1, folder=sys.argv[1], progressbar=False)
    """
    command = [sys.executable, "-c", script, tmp_path]
    killed = subprocess.run(command, input=pickle.dumps(models), check=False)
    assert killed.returncode == -signal.SIGKILL
    fits = dg.fit_many(models, n_jobs=1, folder=tmp_path, **ML)
    assert fitted == [models["from 10"], models["from 15"]]
    assert repr(fits["from 5"]) == repr(models["from 5"].fit_ml())


def test_a_kept_fit_is_reused_only_if_nothing_changed(models, tmp_path, fitted):
    model, lynx = models["from 0"], dg.load_data("lynx")

    def refitted(model, **changes):
        fitted.clear()
        fits = dg.fit_many({"a": model}, n_jobs=1, folder=tmp_path, **SHORT | changes)
        assert fits["a"].model is model
        return bool(fitted)

    assert refitted(model)
    (path,) = tmp_path.iterdir()
    with pytest.warns(dg.ConvergenceWarning, match="^a: "):
        assert not refitted(model.replace(data=lynx.assign(unread=1)))
    assert refitted(model, random_seed=2)
    assert refitted(model, draws=21)
    assert refitted(model.replace(priors={"mean": dg.Prior("Normal", mu=0, sigma=2)}))
    assert refitted(model.replace(data=lynx.replace(269, 270)))
    assert refitted(model.replace(data=lynx.shift(1, freq="Y")))
    path.write_bytes(b"damaged")
    assert refitted(model)
    assert not refitted(model)


def test_a_dask_cluster_gives_the_same_fits(models, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **options
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        fits = dg.fit_many(models, folder=tmp_path / "fits", **ML)
        workers = set(client.run(os.getpid).values())
        assert set(run_tasks(lambda _: os.getpid(), range(4), n_jobs=-1)) <= workers
    assert len(list((tmp_path / "fits").iterdir())) == len(models)
    for name, model in models.items():
        np.testing.assert_allclose(draws(fits[name]), draws(model.fit_ml()))


def test_models_and_fits_pickle_compactly(models):
    fit = models["from 0"].fit(250, random_seed=1, progressbar=False)
    assert len(pickle.dumps(fit.model)) < 50_000
    assert len(pickle.dumps(fit)) < 4 * draws(fit).nbytes + 50_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mle"}, "Did you mean 'ml'"),
        ({"draw": 10}, "Did you mean 'draws'"),
        ({"method": "ml", "draws": 10}, "option of method='ml'"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"models": ["a"]}, "dict of models"),
    ],
)
def test_wrong_arguments(models, options, message):
    with pytest.raises(dg.ModelError, match=message):
        dg.fit_many(**{"models": models, "progressbar": False} | options)
