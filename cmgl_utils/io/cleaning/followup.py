"""Infer the unit of follow-up times from their values."""

import pandas as pd

from cmgl_utils.data.names import normalise_column_name

_MAX_YEARS = 30
_MAX_TYPICAL_MONTHS = 240
_MAX_MONTHS = 480
_MIN_TIME_COUNT = 10  # fewer integers are no evidence against the documented unit, days


def infer_time_unit(times: pd.Series, has_days_elsewhere: bool = False) -> str | None:
    """Infer the unit of a follow-up column whose name states none.

    Args:
        times: the follow-up times, named after their column.
        has_days_elsewhere: whether another endpoint of the table is in days.

    Returns:
        `"days"`, `"months"`, or None if more than one unit is plausible.
    """
    times = times.dropna()
    maximum = times.max()
    if times.nunique() <= 3 or maximum > _MAX_MONTHS:
        return "days"
    if (times % 0.5 != 0).mean() > 0.2:  # days are recorded in multiples of 0.5
        return "months" if _MAX_YEARS < maximum < 365 else None
    if maximum >= 365 or len(times) < _MIN_TIME_COUNT or has_days_elsewhere:
        return "days"
    # The documented schema defines `<name>_time` as days, and 20 years of months are rare.
    is_schema_name = times.name == normalise_column_name(times.name) and times.name != "time"
    return "days" if is_schema_name and maximum > _MAX_TYPICAL_MONTHS else None
