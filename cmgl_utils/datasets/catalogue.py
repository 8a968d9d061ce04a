"""The named data sets: their files, class names and caveats."""

from pathlib import Path

from cmgl_utils.datasets.download import RemoteFile
from cmgl_utils.datasets.entries import PAM50, PAM50_BIAS, Assembly, CatalogueEntry, read_manifest
from cmgl_utils.datasets.mlomics import make_mlomics_entries
from cmgl_utils.datasets.outcomes import GDSC, PORPOISE_FOLDS, SURVIVAL_ATLAS
from cmgl_utils.datasets.studies import STUDY_ENTRIES

BUILTIN = Path(__file__).with_name("builtin")
_FEATURE_BIAS = "The publisher preselected the features on all patients, so scores are optimistic."
_MRNA_BIAS = "The subtypes were called from mRNA, so mRNA's lead is partly circular."
_ICLUSTER_BIAS = "The subtypes are clusters of mRNA, copy number and other omics: partly circular."
_NO_MRNA = "The subtypes were called from mRNA, which this cohort lacks."
_CNV_BIAS = "Copy number partly defines the subtypes, so what CNV adds is partly circular."


_ROSMAP, _CDR = read_manifest("ROSMAP"), read_manifest("tcga-cdr")
_CANCERS = tuple(Path(remote.name).name.split(".")[0] for remote in read_manifest("rtcga/"))
_TCGA = ("rtcga/{}.", "trgated/{}.", "xena/tcga_chr", "tcga-cdr/")
PAM50_NAMES = dict(zip(("Normal", "Basal", "Her2", "LumA", "LumB"), PAM50, strict=True))
ATLAS = {
    "tcga-pancancer": Assembly(
        ("rtcga/{}.", "xena/tcga_chr", "tcga-cdr/"),
        {cancer: cancer for cancer in _CANCERS},
        "It is the CMGL paper's pan-cancer task on other data: no score reproduces the paper's. "
        "Which miRNAs are missing tells COAD, READ, LAML and OV from the other cancers.",
        _CANCERS,
        min_mirna_fraction=0.02,
        requires_all_omics=True,
    ),
    "tcga-crc": Assembly(
        ("porpoise/tcga_coadread", *_TCGA, "cms/"),
        {name: name for name in ("CMS1", "CMS2", "CMS3", "CMS4")},
        _MRNA_BIAS,
        ("COAD", "READ"),
    ),
    "tcga-stad": Assembly(
        ("porpoise/tcga_stad", *_TCGA, "xena/tcga_subtypes"),
        {"GI.CIN": "CIN", "GI.HM-indel": "MSI", "GI.GS": "GS", "GI.EBV": "EBV"},
        _CNV_BIAS,
        ("STAD",),
    ),
    "tcga-ucec": Assembly(
        (*_TCGA, "xena/tcga_subtypes"),
        {
            "UCEC.CN_HIGH": "CN-high",
            "UCEC.CN_LOW": "CN-low",
            "UCEC.MSI": "MSI",
            "UCEC.POLE": "POLE",
        },
        _CNV_BIAS,
        ("UCEC",),
    ),
    "tcga-hnsc": Assembly(
        ("porpoise/tcga_hnsc", *_TCGA, "xena/tcga_subtypes"),
        {f"HNSC.{name}": name for name in ("Basal", "Mesenchymal", "Atypical", "Classical")},
        _MRNA_BIAS,
        ("HNSC",),
    ),
    "tcga-kirc": Assembly(
        ("porpoise/tcga_kirc", *_TCGA, "xena/tcga_subtypes"),
        {f"KIRC.{number}": f"m{number}" for number in range(1, 5)},
        _MRNA_BIAS,
        ("KIRC",),
    ),
    "tcga-lihc": Assembly(
        ("porpoise/tcga_lihc", *_TCGA, "xena/tcga_subtypes"),
        {f"LIHC.iCluster:{number}": f"iCluster {number}" for number in range(1, 4)},
        _ICLUSTER_BIAS,
        ("LIHC",),
    ),
    "tcga-luad": Assembly(
        ("porpoise/tcga_luad", *_TCGA, "xena/tcga_subtypes"),
        {f"LUAD.{number}": f"iCluster {number}" for number in range(1, 7)},
        _ICLUSTER_BIAS,
        ("LUAD",),
    ),
    "tcga-lusc": Assembly(
        ("porpoise/tcga_lusc", *_TCGA, "xena/tcga_subtypes"),
        {f"LUSC.{name}": name.title() for name in ("basal", "classical", "primitive", "secretory")},
        _MRNA_BIAS,
        ("LUSC",),
    ),
    "tcga-pcpg": Assembly(
        (*_TCGA, "xena/tcga_subtypes"),
        {
            f"PCPG.{name}": name
            for name in ("Kinase signaling", "Pseudohypoxia", "Wnt-altered", "Cortical admixture")
        },
        _NO_MRNA,
        ("PCPG",),
    ),
    "tcga-thca": Assembly(
        (*_TCGA, "xena/tcga_subtypes"),
        {f"THCA.{number}": f"mRNA {number}" for number in range(1, 6)},
        _NO_MRNA,
        ("THCA",),
    ),
    "scanb": Assembly(
        ("scanb/",), PAM50_NAMES, "It is a subset of SCAN-B, chosen by an unknown rule."
    ),
    "oslo2": Assembly(
        ("oslo2/",), PAM50_NAMES, "Its labels are Prosigna's, which has no Normal-like."
    ),
    **SURVIVAL_ATLAS,
}
COHORTS = {
    "tcga-brca": CatalogueEntry(
        "builtin",
        caveats=(
            "The publisher chose the genes by ANOVA against these labels on all patients, "
            "so scores are somewhat optimistic.",
            PAM50_BIAS,
        ),
    ),
    "tcga-acc": CatalogueEntry("builtin"),
    **make_mlomics_entries(),
    "rosmap": CatalogueEntry("mogonet", _ROSMAP, ("Control", "Alzheimer's"), (_FEATURE_BIAS,)),
    "mogonet-brca": CatalogueEntry(
        "mogonet",
        tuple(RemoteFile(*(s.replace("ROSMAP", "BRCA") for s in (r.name, r.url))) for r in _ROSMAP),
        PAM50,
        (_FEATURE_BIAS, PAM50_BIAS, "It repeats some profiles under different labels."),
    ),
    "porpoise-brca": CatalogueEntry(
        "porpoise", read_manifest("porpoise/tcga_brca") + _CDR, PAM50, (PAM50_BIAS,)
    ),
    "porpoise-kirc": CatalogueEntry("porpoise", read_manifest("tcga_kirc") + _CDR),
    **{name: assembly.make_entry() for name, assembly in ATLAS.items()},
    **STUDY_ENTRIES,
    **PORPOISE_FOLDS,
    "gdsc": GDSC,
}
MLOMICS = ("mlomics-brca", "mlomics-gbm", "mlomics-lgg", "mlomics-ov")  # the CMGL paper's four
DEVELOPMENT = (*MLOMICS, "tcga-brca", "rosmap")  # the cohorts that shaped the defaults
UNSELECTED = ("tcga-crc", "tcga-stad", "tcga-ucec", "tcga-hnsc")  # no feature chosen by label
HELD_OUT = (*UNSELECTED, "porpoise-brca", "tcga-acc")  # first scored once the defaults were frozen
GENE_SETS = {
    "go-bp-2025": CatalogueEntry("gmt", read_manifest("GO_Biological")),
    "go-cc-2025": CatalogueEntry("gmt", read_manifest("GO_Cellular")),
    "go-mf-2025": CatalogueEntry("gmt", read_manifest("GO_Molecular")),
    "kegg": CatalogueEntry("gmt", read_manifest("KEGG")),
    "hallmark": CatalogueEntry("gmt", read_manifest("Hallmark")),
}
CATALOGUE = {
    **COHORTS,
    **GENE_SETS,
    "genesets": CatalogueEntry("gmt", read_manifest("genesets")),
    "tcga-cdr": CatalogueEntry("clinical", _CDR),
    "pam50-centroids": CatalogueEntry("centroids", read_manifest("genefu/")),
}


def list_cached_datasets(*names: str) -> list[str]:
    """Return the `names` that can be read without a download or an uninstalled extra."""
    return [n for n in names if CATALOGUE[n].is_present and not CATALOGUE[n].needs_atlas_extra]
