"""A disk cache of fit results, keyed by everything that can affect a result."""

import sys
import zipfile
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch

from cmgl_utils.data.splits import Split
from cmgl_utils.evaluation.code_digest import hash_code
from cmgl_utils.files import write_atomically
from cmgl_utils.models.estimator import Estimator

type Record = dict[str, np.ndarray]


@dataclass(frozen=True)
class Cache:
    """A directory of records. With no directory, or no key, nothing is stored."""

    directory: Path | None

    def read_record(self, key: str | None) -> Record | None:
        """Return the record stored under `key`, or `None` if it is absent or damaged."""
        if self.directory is None or key is None:
            return None
        try:
            with (self.directory / f"{key}.npz").open("rb") as file, np.load(file) as archive:
                return dict(archive)
        except FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile:
            return None

    def write_record(self, key: str | None, record: dict[str, Any]) -> None:
        """Store `record` under `key` atomically, unless it is already stored."""
        if self.directory is not None and key is not None and self.read_record(key) is None:
            with write_atomically(self.directory / f"{key}.npz") as temporary:
                np.savez(temporary, **record)


def compute_fit_key(
    fingerprint: str, split: Split, estimator: Estimator, worker: Any
) -> str | None:
    """Compute the cache key of one fit.

    Args:
        fingerprint: the digest of the cohort.
        split: the patients, and the seed.
        estimator: the unfitted model.
        worker: the function that runs the fit.

    Returns:
        A digest of the arguments, their code and the environment; `None` if the code is unknown.
    """
    code = hash_code(estimator, estimator.get_implementation(), estimator.outcome, worker)
    patients = repr(([*split.train], [*split.unlabelled], [*split.test], split.seed))
    return code and joblib.hash(
        (fingerprint, patients, estimator, code, hash_environment()), "sha1"
    )


@cache
def hash_environment() -> str:
    """Return a digest of the versions of Python and all libraries, and of the hardware type."""
    libraries = sorted({f"{library.name} {library.version}" for library in distributions()})
    hardware = (torch.backends.cpu.get_cpu_capability(), torch.cuda.is_available())
    return joblib.hash((libraries, sys.version, hardware), "sha1")
