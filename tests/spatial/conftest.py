from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def reference_directory():
    return Path(__file__).with_name("reference")


@pytest.fixture(scope="session")
def reference(reference_directory):
    return lambda name: pd.read_csv(reference_directory / f"{name}.csv")
