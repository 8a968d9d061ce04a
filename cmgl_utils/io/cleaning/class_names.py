"""Match the class names of different cohorts."""

import re

import pandas as pd

from cmgl_utils.datasets.catalogue import PAM50_NAMES


def map_labels_to_classes(labels: pd.Series, classes: list) -> pd.Series:
    """Return the non-missing `labels` as text, spelt as the equivalent one of `classes`, if any.

    Names are equivalent if they differ only in case and punctuation, or are a PAM50 subtype's short
    and long names.
    """
    spellings = {_normalise_class_name(name): str(name) for name in classes}
    text = labels.dropna().astype(object).map(str)
    respelt = text.map(lambda label: spellings.get(_normalise_class_name(label), label))
    return text.where(text.isin([*map(str, classes)]), respelt)


def _normalise_class_name(name: object) -> str:
    key = re.sub(r"(?<=\w)[ _-]+(?=\w)", "", str(name).casefold())
    short_names = {re.sub("[ -]", "", long.casefold()): s for s, long in PAM50_NAMES.items()}
    return short_names.get(key, key).casefold()
