from . import families as families
from . import spectral as spectral
from .backend.block import pointwise_log_likelihood as pointwise_log_likelihood
from .backend.block import posterior_predictive as posterior_predictive
from .backend.block import recover_thresholds as recover_thresholds
from .backend.block import threshold_likelihood as threshold_likelihood
from .batch import fit_many as fit_many
from .checks.comparison import compare as compare
from .datasets import load_data as load_data
from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import DataError as DataError
from .errors import DGTMError as DGTMError
from .errors import DGTMWarning as DGTMWarning
from .errors import FormulaError as FormulaError
from .errors import ModelError as ModelError
from .families import Family as Family
from .families import StudentT as StudentT
from .families import Tweedie as Tweedie
from .forecasting.paper import paper_design as paper_design
from .model import DGTM as DGTM
from .model_file import read_model as read_model
from .priors import Prior as Prior
from .results.bayes import BayesFit as BayesFit
from .results.ml import MLFit as MLFit
from .storage.reading import load as load

__version__: str
from .csv_input import read_csv as read_csv
