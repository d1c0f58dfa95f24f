"""The experiments of `labkit audit`, for judges that call `Work.rerun`."""

from labkit.leakage.comparison import align_predictions as align_predictions
from labkit.leakage.comparison import compare_predictions as compare_predictions
from labkit.leakage.comparison import get_leaks as get_leaks
from labkit.leakage.perturbation import Experiment as Experiment
from labkit.leakage.perturbation import perturb_table as perturb_table
