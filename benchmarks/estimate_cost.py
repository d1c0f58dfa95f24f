"""Measure the share of `validate`'s CPU time that intervals and baselines take.

python benchmarks/estimate_cost.py [--copies 1]

The table is Seoul's, with its stations repeated `copies` times under new names.
"""

import argparse
import tempfile
import time
from dataclasses import replace

import pandas as pd

import labkit as lk


def main() -> None:
    """Print the CPU seconds of `validate`, and of the claims with their intervals and baselines."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=1)
    data = lk.load_fixture("seoul").dropna(subset="station").drop(columns="Next_Tmin")
    offsets = range(0, 100 * parser.parse_args().copies, 100)
    table = pd.concat(
        [data.assign(station=data["station"] + n) for n in offsets], ignore_index=True
    )
    options = {"time": "Date", "site": "station", "baseline": "LDAPS_Tmax_lapse"}
    with tempfile.TemporaryDirectory() as directory:
        start = time.process_time()
        result = lk.validate(table, "Next_Tmax", output_directory=directory, **options)
        total = time.process_time() - start
    start = time.process_time()
    repr(lk.claim_matrix(replace(result.evaluation)))  # the copy has no cached values
    added = time.process_time() - start
    share = added / (total - added)
    print(
        f"{len(table):,} rows: validate {total:.1f} s, of which claims {added:.2f} s (+{share:.1%})"
    )


if __name__ == "__main__":
    main()
