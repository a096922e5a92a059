"""The functions of this package that are methods of models and fits."""

from bayes_dgtm.checks.lag_order import select_lags
from bayes_dgtm.checks.linearity import linearity_test
from bayes_dgtm.forecasting.forecast import forecast
from bayes_dgtm.forecasting.impulse import impulse_response
from bayes_dgtm.forecasting.prediction import fitted, predict, update
from bayes_dgtm.forecasting.simulation import prior_predictive, simulate_fit, simulate_model
from bayes_dgtm.forecasting.skeleton import skeleton


class SimulationMethods:
    """What a model can do by simulation."""

    simulate = simulate_model
    prior_predictive = prior_predictive
    linearity_test = linearity_test
    select_lags = select_lags


class ForecastMethods:
    """The forecasts and dynamics of any fit."""

    forecast = forecast
    fitted = fitted
    predict = predict
    update = update
    simulate = simulate_fit
    skeleton = skeleton
    impulse_response = impulse_response
