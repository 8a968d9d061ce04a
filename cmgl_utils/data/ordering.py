"""The order in which tables and figures list groups."""

from collections.abc import Iterable

from natsort import natsorted


def sort_groups[T](names: Iterable[T]) -> list[T]:
    """Return the distinct `names` in natural order, which compares the numbers in them by value.

    >>> sort_groups(["group 10", "group 2", "group 2", "Basal"])
    ['Basal', 'group 2', 'group 10']
    """
    return natsorted(dict.fromkeys(names), key=str)
