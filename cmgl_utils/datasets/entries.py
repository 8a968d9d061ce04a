"""The types that describe a named data set, and the manifest of its files."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from cmgl_utils.datasets.download import RemoteFile

PAM50 = ("Normal-like", "Basal-like", "HER2-enriched", "Luminal A", "Luminal B")
PAM50_BIAS = "PAM50 is computed from mRNA, so mRNA's lead over the other omics is partly circular."


@dataclass(frozen=True)
class CatalogueEntry:
    """A named data set. `layout` selects the reader; `classes` names the label codes, if known."""

    layout: str
    files: tuple[RemoteFile, ...] = ()
    classes: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    paper_shape: dict[str, int] | None = None  # Table 1 of the CMGL paper

    @property
    def is_present(self) -> bool:
        """Whether it can be read with no download."""
        return all(remote.path.is_file() for remote in self.files)

    @property
    def needs_atlas_extra(self) -> bool:
        """Whether it has R data files, and the `atlas` extra that reads them is not installed."""
        return any(r.name.endswith(".rda") for r in self.files) and not find_spec("pyreadr")

    def compare_with_paper(
        self, patient_count: int, feature_counts: Mapping[str, int]
    ) -> Literal["smaller", "larger", "like"] | None:
        """Compare a cohort's size with that in the CMGL paper.

        Args:
            patient_count: the number of patients.
            feature_counts: the number of features of each omic.

        Returns:
            `"smaller"` if any axis is shorter; None if the paper has no such cohort.
        """
        if not self.paper_shape:
            return None
        # The paper counts samples; keeping one per patient can leave a few per cent fewer.
        upper = {**feature_counts, "patients": round(patient_count * 1.05)}
        lower = {**feature_counts, "patients": patient_count}
        if any(upper.get(axis, 0) < size for axis, size in self.paper_shape.items()):
            return "smaller"
        return "larger" if any(lower[a] > n for a, n in self.paper_shape.items()) else "like"

    def fetch_files(self) -> list[Path]:
        """Download the absent files and return all paths."""
        return [remote.fetch_file() for remote in self.files]


@dataclass(frozen=True)
class Assembly:
    """A cohort assembled from separately published files."""

    sources: tuple[str, ...]  # path prefixes in the manifest; {} expands to each of `cancers`
    classes: Mapping[str, str]  # published label: class name. Other patients are excluded.
    caveat: str
    cancers: tuple[str, ...] = ()  # TCGA's codes
    min_mirna_fraction: float = (
        0.1  # fraction of patients in whom a miRNA must reach 1 read per million
    )
    requires_all_omics: bool = False  # whether to exclude the patients who lack an omic

    def list_files(self, source: str) -> tuple[RemoteFile, ...]:
        """Return the files of the manifest that `source`, one of `sources`, selects."""
        prefixes = dict.fromkeys(source.format(cancer) for cancer in self.cancers or ("",))
        return tuple(remote for prefix in prefixes for remote in read_manifest(prefix))

    def make_entry(self) -> CatalogueEntry:
        """Return the catalogue entry of this cohort."""
        files = tuple(remote for source in self.sources for remote in self.list_files(source))
        return CatalogueEntry("atlas", files, caveats=(self.caveat,) if self.caveat else ())


def read_manifest(prefix: str) -> tuple[RemoteFile, ...]:
    """Return the files of `manifest.tsv` whose path contains `prefix`."""
    with Path(__file__).with_name("manifest.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return tuple(RemoteFile(r["path"], r["url"], r["sha256"]) for r in rows if prefix in r["path"])
