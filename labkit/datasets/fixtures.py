"""The tables that ship with the course."""

import pandas as pd

from labkit._utils.messages import format_suggestion
from labkit.datasets.bundle import FIXTURES
from labkit.exceptions import LabkitError
from labkit.io.tables import read_table

FILES = {
    "vegetation": "structured_validation_data.csv",
    "chips": "chips.csv",
    "regions": "regions.geojson",
    "seoul": "seoul_temperature.csv",
}


def load_fixture(name: str = "vegetation") -> pd.DataFrame:
    """Load a table that ships with the course.

    Parameters
    ----------
    name : {"vegetation", "chips", "regions", "seoul"}
        The "seoul" temperatures are real, and the others are synthetic.

    Returns
    -------
    pandas.DataFrame
        The table. For "regions" it is a GeoDataFrame.

    Examples
    --------
    >>> import labkit as lk
    >>> lk.load_fixture("vegetation").shape
    (480, 12)
    """
    if name not in FILES:
        raise LabkitError(f"There is no fixture '{name}'. {format_suggestion(name, FILES)}")
    return read_table(FIXTURES / FILES[name])
