"""The catalogue entries of MLOmics, the benchmark of the CMGL paper."""

from pathlib import Path

from cmgl_utils.datasets.download import RemoteFile, get_data_directory
from cmgl_utils.datasets.entries import PAM50, PAM50_BIAS, CatalogueEntry

# The release of 25 May 2025: the latest one when the CMGL paper appeared, in April 2026.
REVISION = "d7c2239504dcf817ee9f33a693f9617d614eef67"
_URL = f"https://huggingface.co/datasets/AIBIC/MLOmics/resolve/{REVISION}"
_PINNED_DIRECTORY = f"mlomics-{REVISION[:8]}"
_UNVERSIONED_DIRECTORY = "mlomics"  # a reduced copy, or a download of another revision

# book/data.md gives the evidence for both faults.
MISNAMED_CANCERS = ("GBM", "LGG", "OV")
MISNAMED_CAVEAT = (
    "The published gene names are unreliable, so the features are anonymised and support no "
    "claim about genes or pathways."
)
MISMATCHED_METHYLATION = "mismatched_methylation"
MISMATCH_CAVEAT = (
    "The published methylation profiles are reported not to match the patients. If present, they "
    f"are named {MISMATCHED_METHYLATION}, and support no claim about methylation."
)


class MlomicsEntry(CatalogueEntry):
    """A cohort whose `files` are of `REVISION`. Without all of them, an unversioned copy is read.

    Nothing is downloaded into the unversioned directory, so revisions are never mixed.
    """

    @property
    def has_pinned_revision(self) -> bool:
        """Whether every file of `REVISION` has been downloaded."""
        return all(remote.path.is_file() for remote in self.files)

    @property
    def directory(self) -> Path:
        """The directory to read."""
        if self.has_pinned_revision:
            return self.files[0].path.parent
        relative_path = Path(self.files[0].name).parent.relative_to(_PINNED_DIRECTORY)
        return get_data_directory() / _UNVERSIONED_DIRECTORY / relative_path

    @property
    def is_present(self) -> bool:
        """Whether `directory` has the outcome and an omic. A reduced copy may lack some omics."""
        directory = self.directory
        *has_omics, has_outcome = ((directory / file.path.name).is_file() for file in self.files)
        return has_outcome and any(has_omics)


def make_mlomics_entries() -> dict[str, CatalogueEntry]:
    """Return an entry for each cohort and feature scale, by name."""
    classes = {
        "BRCA": tuple(PAM50[code] for code in (3, 2, 4, 0, 1)),
        "GBM": ("Classical", "Proneural", "Mesenchymal", "G-CIMP", "Neural"),
        "LGG": ("IDHmut-codel", "IDHmut-non-codel", "IDHwt"),
    }
    shapes = {
        "BRCA": (671, 5000, 200, 5000, 1212),
        "GBM": (244, 5000, 200, 5000, 5000),
        "LGG": (247, 5000, 200, 5000, 5000),
        "OV": (284, 5000, 200, 5000, 5000),
        "Pan-cancer": (8314, 3217, 383, 298, 3105),
        "KIRC": (314, 5000, 200, 5000, 5000),
    }
    entries: dict[str, CatalogueEntry] = {}
    for cancer in (*shapes, "COAD"):
        directory = {
            "Pan-cancer": "Classification_datasets/Pan-cancer",
            "KIRC": "Clustering_datasets/KIRC",
        }.get(cancer, f"Classification_datasets/GS-{cancer}")
        outcome = "survival_KIRC.csv" if cancer == "KIRC" else f"{cancer}_label_num.csv"
        methylation = MISMATCHED_METHYLATION if cancer == "LGG" else "methylation"
        caveats = (
            (PAM50_BIAS,) * (cancer == "BRCA")
            + (MISNAMED_CAVEAT,) * (cancer in MISNAMED_CANCERS)
            + (MISMATCH_CAVEAT,) * (cancer == "LGG")
        )
        scales = ["Original"] if cancer == "Pan-cancer" else ["Top", "Aligned", "Original"]
        for scale in scales:
            suffix = "" if scale == "Original" else f"_{scale.lower()}"
            tables = [f"{cancer}_{omic}{suffix}.csv" for omic in ("mRNA", "miRNA", "Methy", "CNV")]
            paths = [f"Main_Dataset/{directory}/{scale}/{file}" for file in (*tables, outcome)]
            name = f"mlomics-{cancer.lower().replace('-', '')}"
            axes = ("patients", "mrna", "mirna", methylation, "cnv")
            in_paper = scale == scales[0] and cancer in shapes
            caveat = "The publisher describes the features as ANOVA-selected on all patients."
            entries[name if scale == scales[0] else f"{name}-{scale.lower()}"] = MlomicsEntry(
                "mlomics",
                tuple(
                    RemoteFile(f"{_PINNED_DIRECTORY}/{path}", f"{_URL}/{path}") for path in paths
                ),
                classes.get(cancer, ()),
                (caveat,) * (scale == "Top") + caveats,
                dict(zip(axes, shapes[cancer], strict=True)) if in_paper else None,
            )
    return entries
