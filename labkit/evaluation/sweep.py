"""Score one model at several block sizes, to show how much of its score depends on proximity."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from sklearn.base import BaseEstimator

from labkit._utils.arguments import require_integer, require_metres
from labkit._utils.messages import format_distance
from labkit.designs.blocks import get_default_block_size, iter_round_sizes, spatial_blocks
from labkit.designs.roles import require_separate_roles
from labkit.designs.shuffled import random_folds
from labkit.evaluation.cross_validation import build_evaluation
from labkit.evaluation.fitting import make_trainer, predict_folds
from labkit.evaluation.metrics import HEADLINE, LOSS_SIGNS, format_score
from labkit.exceptions import LabkitError
from labkit.spatial.distances import find_unique_points
from labkit.study import Study
from labkit.study.coordinates import get_used_coordinates


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """Scores by block size, as `block_size_sweep` returns them. Size 0 stands for random folds.

    Attributes
    ----------
    runs : DataFrame
        The pooled score of each size and seed.
    metric : {"mae", "accuracy"}
        The name of the score column.
    notes : tuple of str
        The flagged features that the scores depend on.

    Examples
    --------
    >>> import pandas as pd
    >>> runs = pd.DataFrame({"size": [0, 100, 200, 300], "n_blocks": 9, "mae": [1, 2, 3, 3]})
    >>> Sweep(runs, "mae").plateau
    200.0
    """

    runs: pd.DataFrame
    metric: str
    notes: tuple[str, ...] = ()

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per size: the mean, lowest and highest score over the seeds."""
        by_size = self.runs.groupby("size")
        scores = by_size[self.metric].agg(**{self.metric: "mean"}, low="min", high="max")
        return by_size[["n_blocks"]].first().join(scores).reset_index()

    @property
    def plateau(self) -> float | None:
        """The smallest size beyond which the score stops worsening, or None if it never does.

        Larger sizes may be worse, on average, by a tenth of the total change or the seeds' spread.
        """
        table = self.table
        loss = table[self.metric].to_numpy() * LOSS_SIGNS[self.metric]
        tolerance = max((loss.max() - loss[0]) / 10, (table["high"] - table["low"]).median() / 2)
        for index in range(1, len(loss) - 1):
            if loss[index + 1 :].mean() - loss[index] <= tolerance:
                return float(table["size"][index])
        return None

    def describe(self) -> str:
        """Return the result as one sentence."""
        scores, metric = self.table.set_index("size")[self.metric], self.metric
        start = f"{'MAE' if metric == 'mae' else 'Accuracy'} is {scores[0]:.3g} with random folds"
        if (size := self.plateau) is None:
            last = f"{scores.iloc[-1]:.3g} with {format_distance(scores.index[-1])} blocks"
            return f"{start} and {last}, with no plateau in these sizes."
        level = scores[scores.index >= size].mean()
        return f"{start}, and levels off near {level:.3g} from {format_distance(size)} blocks."

    def __repr__(self) -> str:
        table = self.table.to_string(index=False, float_format=format_score)
        return "\n".join([*self.notes, table, self.describe()])


def block_size_sweep(
    study: Study,
    sizes: Iterable[float] | None = None,
    model: BaseEstimator | None = None,
    *,
    n_folds: int = 5,
    buffer: float = 0,
    stratify: bool = False,
    repeats: int = 3,
    seed: int = 0,
    n_jobs: int = -1,
) -> Sweep:
    """Evaluate random folds, and spatial blocks at each of `sizes`.

    Parameters
    ----------
    study : Study
        Data with coordinates.
    sizes : iterable of float, optional
        Block sizes in metres. The default is seven, up to the largest with four blocks per fold.
    model, n_jobs
        As for `evaluate`.
    n_folds, buffer, stratify
        As for `spatial_blocks`.
    repeats : int
        The number of seeds per size. A single seed gives a noisy curve.
    seed : int
        The first seed.

    Returns
    -------
    Sweep
        The score at each size.

    Examples
    --------
    >>> import labkit as lk
    >>> from sklearn.linear_model import Ridge
    >>> data = lk.load_fixture("vegetation").eval("x = index * 100").eval("y = index % 7 * 100")
    >>> study = lk.Study(data, "vegetation_height_cm", ["uav_height_p95"], x="x", y="y")
    >>> lk.block_size_sweep(study, [2000], Ridge(), repeats=1).table["n_blocks"].tolist()
    [480, 24]
    """
    xy = get_used_coordinates(study, "A block-size sweep")
    require_integer("repeats", repeats, 1)
    require_integer("n_folds", n_folds, 2)
    require_integer("seed", seed, 0)
    if sizes is None:
        max_size = get_default_block_size(find_unique_points(xy)[0], n_folds)
        sizes = list(iter_round_sizes(max_size))[:14:2]
    if not (isinstance(sizes, Iterable) and (sizes := list(sizes))):
        raise LabkitError("sizes must list block sizes in metres, such as [1000, 5000, 20000].")
    for size in sizes:
        require_metres("A block size", size, zero=True)
    metric, runs = HEADLINE[study.task], []
    trainer = make_trainer(study, model)
    # Descending order rejects a size that is too large before any fitting.
    for size in sorted({0, *sizes}, reverse=True):
        for run_seed in range(seed, seed + repeats):
            if size:
                folds = spatial_blocks(study, size, n_folds, buffer, stratify, run_seed)
            else:
                folds = random_folds(study, n_folds, run_seed)
            require_separate_roles(folds)
            fits = predict_folds(trainer, folds, n_jobs)
            score = build_evaluation(folds, fits, trainer, {}).score_all()[metric]
            runs.append((size, run_seed, folds.info.get("n_blocks", len(xy)), score))
    table = pd.DataFrame(sorted(runs), columns=["size", "seed", "n_blocks", metric])
    return Sweep(table, metric, tuple(study.describe_flagged_features()))
