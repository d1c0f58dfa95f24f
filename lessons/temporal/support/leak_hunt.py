"""Provenance records for the vegetation survey, some of which show a leak."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta

import pandas as pd

from labkit.datasets import FEATURES, FIRST_VISIT, SEASONS, SEED, make_random_state

CANDIDATES = (
    "canopy_cover",
    "chlorophyll_index",
    "leaf_area_index",
    "radar_backscatter",
    "red_edge_slope",
    "shortwave_albedo",
    "surface_roughness",
    "surface_temperature",
)


@dataclass(frozen=True)
class Schedule:
    """When a predictor is acquired and released, in days from the start of each field season."""

    start: int
    end: int
    available: int
    version: str = "v1.0"
    years: tuple[int, ...] = tuple(SEASONS)
    """The seasons that follow this schedule. The others follow the default one."""


_DEFAULT = Schedule(-24, -14, -9)
_FIXED = dict(
    zip(
        FEATURES,
        [Schedule(-20, -6, -4, "v5.1")] * 2 + [Schedule(-9, -7, -2, "v2.1")] * 2,
        strict=True,
    )
)
_VALID = (
    _DEFAULT,
    Schedule(-12, -8, -6),  # only just in time
    Schedule(-440, -270, -200),  # a composite of the whole of the previous summer
    Schedule(-380, -20, -12),  # a long window, but one that closes in time
    Schedule(-130, -100, -10),  # slow to process, but started early
    Schedule(-60, -30, -15, "v2.0", years=(2025,)),  # a new version, released in time
)
# Each is late for every plot of an assessed season, so the verdict never depends on a few days.
_LEAKY = (
    Schedule(55, 70, 80),  # an image from after the field visits
    Schedule(-90, 270, 290),  # a composite that runs into the next year
    Schedule(-24, -14, 240, "v2.0"),  # acquired in time, but released the next spring
    Schedule(-24, -14, 110, years=(2024,)),  # one late delivery
    Schedule(-30, 75, 85, years=(2025,)),  # a window that was widened in the last season
)


@dataclass(frozen=True, eq=False)
class LeakHunt:
    """Candidate predictors, their records beside the fixed features', and which came too late."""

    provenance: pd.DataFrame
    candidates: tuple[str, ...]
    leaky: frozenset[str]

    def __repr__(self) -> str:
        return f"<Leak hunt among {', '.join(self.candidates)}>"  # without the answer


def leak_hunt(seed: int = SEED) -> LeakHunt:
    """Generate the records for ``vegetation(seed)``, with names assigned to them at random."""
    rng = make_random_state(seed, "leak hunt")
    n_leaky = rng.randint(2, 6)
    names = rng.permutation(CANDIDATES).tolist()
    schedules = [_LEAKY[index] for index in rng.permutation(len(_LEAKY))[:n_leaky]]
    schedules += [_VALID[index] for index in rng.permutation(len(_VALID))[: len(names) - n_leaky]]
    assigned = {
        name: _shift_schedule(schedule, int(days))
        for name, schedule, days in zip(
            names, schedules, rng.randint(-4, 5, len(names)), strict=True
        )
    }
    records = _build_provenance(_FIXED | dict(sorted(assigned.items())))
    return LeakHunt(records, CANDIDATES, frozenset(names[:n_leaky]))


def practice_provenance() -> pd.DataFrame:
    """Return records for the fixed features and those of `with_leaks`, which are no candidates."""
    leaky = {
        "ndvi_best_pixel": Schedule(-30, 91, 106),
        "ndvi_block_composite": Schedule(0, 405, 420),
        "mowing_priority": Schedule(0, 45, 137),
    }
    return _build_provenance(_FIXED | leaky)


def _shift_schedule(schedule: Schedule, days: int) -> Schedule:
    return replace(
        schedule,
        start=schedule.start + days,
        end=schedule.end + days,
        available=schedule.available + days,
    )


def _build_provenance(schedules: Mapping[str, Schedule]) -> pd.DataFrame:
    rows = []
    for feature, schedule in schedules.items():
        for year in SEASONS:
            effective = schedule if year in schedule.years else _DEFAULT
            season = date.fromisoformat(f"{year}-{FIRST_VISIT}")
            days = (
                season + timedelta(n) for n in (effective.start, effective.end, effective.available)
            )
            rows.append((feature, year, *days, effective.version))
    dates = ["source_acquisition_start", "source_acquisition_end", "available_timestamp"]
    table = pd.DataFrame(rows, columns=["feature", "year", *dates, "processing_version"])
    return table.astype(dict.fromkeys(dates, "datetime64[us]"))
