"""Download files, and locate the data and cache directories."""

import os
from dataclasses import dataclass
from pathlib import Path

import pooch

from cmgl_utils.exceptions import FileFormatError

_RETRY_COUNT = 2


@dataclass(frozen=True)
class RemoteFile:
    """A published file: its path within the data directory, its pinned URL and its checksum."""

    name: str
    url: str
    sha256: str | None = None

    @property
    def path(self) -> Path:
        """The local path of the file, which may not exist yet."""
        return get_data_directory() / self.name

    def fetch_file(self) -> Path:
        """Return the local path, downloading the file if absent. An existing one is not hashed."""
        if not self.path.is_file():
            pooch.get_logger().setLevel("WARNING")
            downloader = pooch.Pooch(
                get_data_directory(),
                base_url="",
                registry={self.name: self.sha256},
                urls={self.name: self.url},
                retry_if_failed=_RETRY_COUNT,
            )
            try:  # pooch writes to a temporary file, and renames it only once it is complete
                downloader.fetch(self.name, progressbar=True)
            except (OSError, ValueError) as error:
                raise FileFormatError(
                    f"Could not download {self.path.name} ({error}). Download it from {self.url} "
                    f"and save it as {self.path}, or set CMGL_DATA to a directory that has it."
                ) from error
        return self.path


def get_data_directory() -> Path:
    """Return `$CMGL_DATA`, or else the user's cache directory."""
    return Path(os.environ.get("CMGL_DATA") or pooch.os_cache("cmgl")).expanduser()


def get_cache_directory() -> Path:
    """Return the directory of converted downloads. The data directory may be read-only."""
    return Path(os.environ.get("CMGL_CACHE") or pooch.os_cache("cmgl-converted")).expanduser()
