"""The methods that CMGL is compared with. An absent omic is read as the training mean."""

import lazy_loader

_EXPORTS = {
    "adjacency": ["Adjacency"],
    "classical": ["Logistic"],
    "gcn": ["SimilarityGCN"],
    "neural": ["Batch"],
    "tuned": ["CoordinateSearch"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_EXPORTS)
