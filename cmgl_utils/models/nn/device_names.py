"""Validate the name of a device, without importing PyTorch."""

import re

from cmgl_utils.exceptions import ParameterError


def validate_device(name: str) -> None:
    """Raise `ParameterError` unless `name` is the name of a device, available here or not."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ParameterError(f"Unknown device {name!r}: choose 'auto', 'cpu', 'cuda' or 'cuda:1'.")
