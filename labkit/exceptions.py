"""The exception that labkit raises for invalid input."""


class LabkitError(ValueError):
    """Invalid input. The message gives the cause and a remedy.

    Parameters
    ----------
    *args : str
        The message.

    Examples
    --------
    >>> import labkit as lk
    >>> try:
    ...     lk.read_table("plots.csv")
    ... except lk.LabkitError as error:
    ...     print(error)
    plots.csv does not exist. Check the path.
    """
