"""Confidence-guided multi-omics graph learning, and the tools to test it."""

import lazy_loader

# The names in `__init__.pyi` are imported on first use, so reading a cohort never loads PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
