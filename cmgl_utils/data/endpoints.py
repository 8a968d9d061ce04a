"""The survival endpoints of a clean clinical table. Their times are in days."""

import pandas as pd

DAYS_PER_YEAR = 365.25


def list_endpoints(clinical: pd.DataFrame) -> list[str]:
    """Return the endpoints of `clinical` that have a time and an event for some patient."""
    names = [column.removesuffix("_time") for column in clinical if str(column).endswith("_time")]
    return [
        name
        for name in names
        if f"{name}_event" in clinical and len(clinical[[f"{name}_time", f"{name}_event"]].dropna())
    ]
