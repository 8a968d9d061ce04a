"""Compute the t-SNE layout and the silhouette score of an embedding."""

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score


def compute_tsne(embedding: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the t-SNE coordinates `x` and `y` of `embedding`, with the random `seed`."""
    perplexity = min(30.0, (len(embedding) - 1) / 3)
    points = TSNE(perplexity=perplexity, max_iter=500, random_state=seed).fit_transform(embedding)
    return pd.DataFrame(points, embedding.index, ["x", "y"])


def compute_silhouette(embedding: pd.DataFrame, groups: pd.Series) -> float:
    """Return the silhouette score of `groups` in `embedding`.

    It is NaN if there is only one group, or as many groups as patients.
    """
    groups = groups.reindex(embedding.index).dropna()
    if not 1 < groups.nunique() < len(groups):
        return np.nan
    return float(silhouette_score(embedding.loc[groups.index], groups.astype(str)))
