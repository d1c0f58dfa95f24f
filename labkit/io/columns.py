"""Match user-typed names to columns and other names."""

from collections.abc import Collection, Container, Hashable

import pandas as pd

from labkit._utils.arguments import require_type
from labkit._utils.messages import format_list, format_suggestion
from labkit.exceptions import LabkitError
from labkit.io.labels import slugify_name


def match_name(names: Collection[str], name: str) -> str | None:
    """Return `name` if it is in `names`, else its only loose match, else None.

    A loose match ignores case, spacing and punctuation, but not a number's sign.
    Several loose matches raise LabkitError.
    """
    if name in names:
        return name
    slug = slugify_name(name)
    matches = [each for each in dict.fromkeys(names) if slug and slugify_name(each) == slug]
    if len(matches) > 1:
        raise LabkitError(f"'{name}' is ambiguous: it matches {format_list(matches)}. Rename one.")
    return matches[0] if matches else None


def match_column(table: pd.DataFrame, name: str) -> str | None:
    """Apply `match_name` to the columns of `table`."""
    return match_name(table.columns, name)


def find_column(table: pd.DataFrame, name: str) -> str:
    """Return the column that matches `name`, or raise LabkitError with the closest one."""
    require_type(name, Hashable, "the name of one column")
    if (column := match_column(table, name)) is None:
        hint = format_suggestion(str(name), map(str, table.columns))
        if len(table.columns) == 1:
            hint += " It has only one: separate the columns with commas, semicolons or tabs."
        raise LabkitError(f"The table has no column '{name}'. {hint}")
    return column


def make_unique_name(name: str, reserved_names: Container[str]) -> str:
    """Prefix a user's column name if it collides with one of `reserved_names`."""
    return f"data_{name}" if name in reserved_names else name
