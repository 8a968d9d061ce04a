"""Limits on the size of an input table."""

from cmgl_utils.exceptions import FileFormatError

MAX_BYTES = 10_000_000_000
MAX_VALUES = 1_000_000_000
MAX_COLUMNS = 1_000_000


def check_size(
    source: str, byte_count: float = 0, value_count: float = 0, column_count: int = 0
) -> None:
    """Raise if the `byte_count`, `value_count` or `column_count` of `source` exceeds its limit."""
    limits = {"bytes": MAX_BYTES, "values": MAX_VALUES, "columns": MAX_COLUMNS}
    amounts = (byte_count, value_count, column_count)
    for amount, (unit, limit) in zip(amounts, limits.items(), strict=True):
        if amount > limit:
            raise FileFormatError(
                f"{source} is too large: about {amount:,.0f} {unit}, and the limit is {limit:,}. "
                "Keep fewer features, such as the most variable ones."
            )
