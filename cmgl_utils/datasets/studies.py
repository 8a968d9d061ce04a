"""The catalogue entries of the glioma and ovarian studies, for validation across studies."""

from cmgl_utils.datasets.entries import CatalogueEntry, read_manifest

_CAVEAT = (
    "The labels are a published classifier's calls on mRNA that was normalised within each study, "
    "so they measure agreement with that classifier and favour per-study z-scores."
)
_OVARIAN_CAVEAT = "The publisher preselected the genes and z-scored them within each study."
# Catalogue name: the study's name in consensusOV.
OVARIAN_STUDIES = {
    "ovarian-" + study.lower().replace(".", "-"): study
    for study in (
        "E.MTAB.386 GSE13876 GSE14764 GSE17260 GSE18520 GSE20565 GSE2109 GSE26193 GSE26712 "
        "GSE32062 GSE49997 GSE51088 GSE9891 PMID17290060 TCGA"
    ).split()
}
_GLIOMA_ENTRIES = {
    f"glioma-{study.lower()}": CatalogueEntry(
        "gliovis", read_manifest(f"gliovis/{study}"), caveats=(_CAVEAT,)
    )
    for study in ("Phillips", "Freije", "Ducray", "Walsh")
}
_OVARIAN_ENTRY = CatalogueEntry(
    "consensusov", read_manifest("consensusov/"), caveats=(_CAVEAT, _OVARIAN_CAVEAT)
)
STUDY_ENTRIES = _GLIOMA_ENTRIES | dict.fromkeys(OVARIAN_STUDIES, _OVARIAN_ENTRY)
GLIOMA, OVARIAN = tuple(_GLIOMA_ENTRIES), tuple(OVARIAN_STUDIES)
