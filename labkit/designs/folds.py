"""`Folds`: the training and assessed rows of each split of one or more designs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from labkit._utils.arguments import require_integer
from labkit._utils.html_repr import HTMLReprMixin
from labkit._utils.messages import format_suggestion
from labkit.designs.alignment import find_sample_rows, reindex_folds, restrict_folds
from labkit.designs.registry import Fold, build_registry_table, decode_categories, read_registry
from labkit.exceptions import LabkitError
from labkit.io.labels import slugify_name
from labkit.io.tables import write_table
from labkit.study import Rows, Study, require_study

MAX_REGISTRY_ROWS = 500_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Folds(HTMLReprMixin):
    """The folds of one or more designs on a study; also a scikit-learn splitter.

    Iterate for each `Fold`, join designs with ``+``, and select one with ``folds["random"]``.

    Parameters
    ----------
    study : Study
        The study whose rows the folds index.
    folds : tuple of Fold
        The splits. The design functions and `Folds.load` create them.

    Examples
    --------
    >>> import pandas as pd, labkit as lk
    >>> study = lk.Study(pd.DataFrame({"year": [2023, 2024, 2025] * 4}), time="year")
    >>> folds = lk.random_folds(study, 3) + lk.rolling_origin(study)
    >>> folds.designs, len(folds["rolling_origin"])
    (['random', 'rolling_origin'], 2)
    """

    study: Study
    folds: tuple[Fold, ...]

    @classmethod
    def load(cls, study: Study, registry: str | Path | pd.DataFrame) -> Self:
        """Read folds from a registry. Use `audit_folds` to validate them.

        Parameters
        ----------
        study : Study
            The study that the registry's ids refer to. A restricted study keeps only its rows.
        registry : path or DataFrame
            A table with at least the columns `fold`, `role` and the study's id.

        Returns
        -------
        Folds
        """
        require_study(study)
        return cls(study, restrict_folds(study, read_registry(study, registry)))

    @classmethod
    def join(cls, parts: "Folds | Iterable[Folds]") -> Self:
        """Concatenate designs with distinct names. Each keeps its rows and its `info`."""
        if isinstance(parts, Folds) or not isinstance(parts, Iterable):
            parts = [parts]
        parts = list(parts)
        if not parts or not all(isinstance(part, Folds) for part in parts):
            raise LabkitError("Expected folds, such as rolling_origin(study), or a list of them.")
        # A registry identifies designs by slug, so those must differ too.
        names = pd.Index([slugify_name(design) for part in parts for design in part.designs])
        if not names.is_unique:
            name = names[names.duplicated()][0]
            raise LabkitError(f"Two designs are called '{name}'. Rename one with .named('second').")
        study = max((part.study for part in parts), key=lambda study: len(study.rows))
        return cls(study, tuple(fold for part in parts for fold in part.on(study)))

    @property
    def designs(self) -> list[str]:
        """The design names, in order."""
        return list(dict.fromkeys(fold.design for fold in self))

    @property
    def info(self) -> Mapping[str, Any]:
        """Parameters and diagnostics, such as `size`, except those on which designs disagree."""
        infos = {fold.design: fold.info for fold in self}.values()
        merged = {key: value for info in infos for key, value in info.items()}
        return {k: v for k, v in merged.items() if all(info.get(k, v) == v for info in infos)}

    @cached_property
    def registry(self) -> pd.DataFrame:
        """The long table, with one row for each use of a row in a fold."""
        table = build_registry_table(self.study, require_storable(self))
        return pd.DataFrame({name: decode_categories(table[name]) for name in table}, copy=False)

    def save(self, path: str | Path) -> None:
        """Write the registry to `path` as CSV."""
        write_table(build_registry_table(self.study, require_storable(self)), path)

    def summary(self) -> pd.DataFrame:
        """Return the row counts and the cut-off of each fold."""
        table = count_roles(self).assign(cutoff=[fold.cutoff for fold in self])
        table["n_buffer"] = table["n_buffer"] if table["n_buffer"].any() else None
        return table.dropna(axis="columns", how="all")

    def named(self, design: str) -> Self:
        """Return the same folds with the design name `design`."""
        if len(self.designs) > 1:
            raise LabkitError("These folds hold several designs. Pick one, as in folds['random'].")
        return replace(self, folds=tuple(fold.copy_with(design=design) for fold in self))

    def with_info(self, **info: Any) -> Self:
        """Return the same folds with entries added to each design's `info`."""
        return replace(self, folds=tuple(f.copy_with(info={**f.info, **info}) for f in self))

    def on(self, study: Study) -> Self:
        """Return the same folds on another study of the same rows, matched by id if both have one.

        On a study from `Study.restricted_to`, each fold keeps only that study's rows, and a fold
        that thereby loses all its training rows or all its assessed rows is dropped.
        """
        if study is self.study:
            return self
        require_study(study)
        folds = reindex_folds(self.folds, self.study, study)
        return type(self)(study, restrict_folds(study, folds))

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Rows, Rows]]:
        """Yield the training and assessed positions in `X` of each fold.

        `X` has every row of the study's table, only the rows with a target, or only `study.rows`,
        in the table's order. `y` and `groups` are ignored.
        """
        if X is None or len(rows := find_sample_rows(self.study, X)) == len(self.study.data):
            return ((fold.train, fold.assess) for fold in self)
        return ((rows.searchsorted(fold.train), rows.searchsorted(fold.assess)) for fold in self)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return len(self)

    def __iter__(self) -> Iterator[Fold]:
        return iter(self.folds)

    def __len__(self) -> int:
        return len(self.folds)

    def __add__(self, other: "Folds") -> Self:
        return self.join([self, other])

    def __getitem__(self, design: str) -> Self:
        if design not in self.designs:
            hint = format_suggestion(str(design), self.designs)
            raise LabkitError(f"These folds have no design '{design}'. {hint}")
        return replace(self, folds=tuple(fold for fold in self if fold.design == design))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # immutable, and scikit-learn copies the splitter with every clone

    def __repr__(self) -> str:
        return str(self.summary().to_string(index=False, max_rows=20))


def count_roles(folds: Folds) -> pd.DataFrame:
    """Return the number of rows in each role of each fold."""
    counts = [(f.design, f.name, len(f.train), len(f.assess), len(f.buffer)) for f in folds]
    return pd.DataFrame(counts, columns=["design", "fold", "n_train", "n_assess", "n_buffer"])


def partition_rows(
    study: Study, design: str, labels: Rows, names: Sequence[str]
) -> tuple[Fold, ...]:
    """Return one fold per name; fold `i` assesses the `study.rows` whose label is `i`."""
    require_registry_size(len(names), len(labels), "Use fewer folds, as in n_folds=10.")
    masks = ((name, labels == index) for index, name in enumerate(names))
    select = study.rows.compress  # several times as fast as indexing with an irregular mask
    return tuple(Fold(design, name, select(~mask), select(mask)) for name, mask in masks)


def make_fold_names(n_folds: int) -> list[str]:
    """Return the names "1" to `n_folds`."""
    return [str(index + 1) for index in range(n_folds)]


def require_fold_count(n_folds: int, unit_count: int, units: str) -> None:
    """Raise LabkitError unless `n_folds` is an integer from 2 to `unit_count`."""
    require_integer("n_folds", n_folds, 2)
    if n_folds > unit_count:
        raise LabkitError(f"n_folds={n_folds} exceeds the number of {units} ({unit_count}).")


def require_storable(folds: Folds) -> tuple[Fold, ...]:
    """Return the folds, or raise LabkitError if listing their rows would exceed the limit."""
    lazy_count = sum(callable(vars(fold)["train"]) for fold in folds)
    require_registry_size(lazy_count, len(folds.study.rows), "Use knndm, which has few folds.")
    return folds.folds


def require_registry_size(n_folds: int, rows_per_fold: int, remedy: str) -> None:
    """Raise LabkitError if the folds would exceed MAX_REGISTRY_ROWS."""
    if n_folds * rows_per_fold > MAX_REGISTRY_ROWS:
        raise LabkitError(
            f"{n_folds:,} folds of about {rows_per_fold:,} rows exceed the limit of "
            f"{MAX_REGISTRY_ROWS:,} registry rows. {remedy}"
        )
