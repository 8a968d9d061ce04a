"""The catalogue entries of the survival benchmark, PORPOISE's published folds and GDSC."""

from cmgl_utils.datasets.entries import Assembly, CatalogueEntry, read_manifest

_SOURCES = ("rtcga/{}.", "trgated/{}.", "xena/tcga_chr", "tcga-cdr/")
_BENCHMARK = "blca brca crc hnsc kirc lgg lihc luad lusc ov paad sarc skcm stad ucec"
_PORPOISE_NAMES = {"crc": "coadread", "lgg": "gbmlgg"}
_WITHOUT_MRNA = ("ov", "sarc", "ucec")


def _make_assembly(cancer: str) -> Assembly:
    mrna = f"porpoise/tcga_{_PORPOISE_NAMES.get(cancer, cancer)}"
    sources = _SOURCES if cancer in _WITHOUT_MRNA else (mrna, *_SOURCES)
    return Assembly(sources, {}, "", ("COAD", "READ") if cancer == "crc" else (cancer.upper(),))


SURVIVAL_ATLAS = {f"survival-{cancer}": _make_assembly(cancer) for cancer in _BENCHMARK.split()}
SURVIVAL_BENCHMARK = tuple(SURVIVAL_ATLAS)
# The table, TCGA-CDR, and then the five folds.
PORPOISE_FOLDS = {
    f"porpoise-{cancer}-folds": CatalogueEntry(
        "porpoise-folds",
        read_manifest(f"porpoise/tcga_{cancer}")
        + read_manifest("tcga-cdr")
        + read_manifest(f"splits/tcga_{cancer}/"),
    )
    for cancer in ("blca", "brca", "gbmlgg", "luad", "ucec")
}
GDSC = CatalogueEntry(
    "gdsc", read_manifest("gdsc/"), caveats=("The samples are cell lines, not patients.",)
)
GDSC_DRUGS = (
    *("Methotrexate", "RDEA119", "PD-0325901", "CI-1040"),
    *("AZD6244", "Nilotinib", "Axitinib"),
)
