"""Simulated outputs of quantification tools, long tables, studies and unmatched quotes."""

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import limits, load_cohort
from cmgl_utils.exceptions import FileFormatError

EXPECTED = pd.DataFrame({"TP53": [10, 20], "ESR1": [30, np.nan]}, ["S1", "S2"], dtype="float32")
LABELS = "sample|label\nS1|a\nS2|b\n"
MAF_HEADER = "Hugo_Symbol|Tumor_Sample_Barcode|Variant_Classification|Mutation_Status\n"
SALMON = "Name|Length|EffectiveLength|TPM|NumReads\nTP53|900|800.5|1.5|10\nESR1|700|600.5|2.5|30\n"


@pytest.fixture
def load_files(tmp_path):
    """Return a function that writes files, with `|` as a tab, and loads their directory."""

    def write_and_load(files, **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text.replace("|", "\t"))
        return load_cohort(tmp_path, **options)

    return write_and_load


def assert_omic_equal(cohort, expected=EXPECTED):
    (actual,) = cohort.omics.values()
    pd.testing.assert_frame_equal(actual, expected, check_names=False)


SAMPLE_FILES = {
    "S1/quant.sf": SALMON,
    "S1/abundance.tsv": "target_id|length|eff_length|est_counts|tpm\nTP53|9|8|10"
    "|1\nESR1|7|6|30|2\n",
    "S1.genes.results": "gene_id|transcript_id(s)|length|effective_length|expected_count|TPM|FPKM\n"
    "TP53|t1,t2|9|8|10|1|2\nESR1|t3|9|8|30|3|4\n",
    "S1_ReadsPerGene.out.tab": "N_unmapped|5|5|5\nN_noFeature|1|2|3\nTP53|10|4|6\nESR1|30|9|21\n",
    "S1.sf": "Num Reads|Name|TPM|Notes\n10|TP53|1.5|\n30|ESR1|2.5|\n",
    "S1.htseq.txt": "TP53|10\nESR1|30\n__no_feature|4\n",
    "S1.tsv": "# gene-model: v1\ngene_id|gene_name|gene_type|unstranded"
    "|stranded_first|tpm_unstranded\n"
    "N_unmapped|||5|5|\nE1|TP53|coding|10|4|1.5\nE2|ESR1|coding|30|9|2.5\n",
    "S1.mirnas.quantification.txt": "miRNA_ID|read_count"
    "|reads_per_million_miRNA_mapped|cross-mapped\n"
    "TP53|10|1.5|N\nESR1|30|2.5|Y\n",
}


@pytest.mark.parametrize("name", SAMPLE_FILES)
def test_sample_file_is_one_patient(name, tmp_path):
    (tmp_path / "S1").mkdir()
    (tmp_path / name).write_text(SAMPLE_FILES[name].replace("|", "\t"))
    assert_omic_equal(load_cohort(tmp_path / name), EXPECTED[:1])


TABLES = {
    "maxquant": "Protein IDs|Gene names|Intensity|Intensity S1|Intensity S2|LFQ intensity S1"
    "|LFQ intensity S2|Reverse|Potential contaminant|Only identified by site\n"
    "P1|TP53|3|1|2|10|20|||\nP2|ESR1|3|1|2|30|0|||\nP3|A|3|1|2|1|1|+||\nP4|B|3|1|2|1|1||+|\n"
    "P5|C|3|1|2|1|1|||+\nCON__P6|D|3|1|2|1|1|||\n",
    "fragpipe": "Protein|Protein ID|Gene|Combined Spectral Count|S1 Spectral Count"
    "|S2 Spectral Count"
    "|S1 Intensity|S2 Intensity|S1 MaxLFQ Intensity|S2 MaxLFQ Intensity\n"
    "a|P1|TP53|3|1|2|5|6|10|20\nb|P2|ESR1|3|1|2|5|6|30|0\ncontam_c|P3|ALB|3|1|2|5|6|7|8\n",
    "diann": "Protein.Group|Genes|N.Sequences|D:\\runs\\S1.raw|D:\\runs\\S2.raw\n"
    "P1|TP53|4|10|20\nP2|ESR1|5|30|0\n",
    "spectronaut": "PG.ProteinGroups|PG.Genes|[1] S1.d.PG.Qvalue|[1] S1.d.PG.Quantity"
    "|[2] S2.d.PG.Quantity\nP1|TP53|0.1|10|20\nP2|ESR1|0.1|30|Filtered\n",
    "discoverer": "Accession|Gene Symbol|Contaminant|Abundance: F1: Sample, S1"
    "|Abundance: F2: Sample, S2"
    "|Abundances (Normalized): F1: Sample, S1|Abundances (Normalized): F2: Sample, S2\n"
    "P1|TP53|False|1|2|10|20\nP2|ESR1|False|1|2|30|\nP3|ALB|True|1|2|3|4\n",
    "illumina": "TargetID|S1.AVG_Beta|S1.Intensity|S1.Detection Pval|S2.AVG_Beta|S2.Intensity"
    "|S2.Detection Pval\nTP53|10|5|0|20|5|0\nESR1|30|5|0||5|1\n",
    "prefix": "gene|TPM_S1|TPM_S2|counts_S1|counts_S2\nTP53|1|2|10|20\nESR1|3|4|30|\n",
    "bare_and_suffixed": "gene|S1|S1 p-value|S2|S2 p-value\nTP53|10|0|20|0\nESR1|30|0||1\n",
    "perseus": "Protein IDs|Gene names|Sequence coverage [%]|S1|S2|Reverse\n"
    "P1|TP53|5|10|20|\nP2|ESR1|6|30|0|\nP3|A|7|1|1|+\n",
    "tidy": "sample|gene|value\nS1|TP53|10\nS1|ESR1|30\nS2|TP53|20\n",
    "melted": "Var1|Var2|value\nTP53|S1|10\nESR1|S1|30\nTP53|S2|20\nESR1|S2|NA\n",
    "olink": "SampleID;SampleType;OlinkID;Assay;LOD;NPX\nS1;SAMPLE;O1;TP53;1;10,0\n"
    "S1;SAMPLE;O2;ESR1;1;30\nS2;SAMPLE;O1;TP53;1;20\nC1;PLATE_CONTROL;O1;TP53;1;2\n",
    "diann_report": "Run|Protein.Group|Genes|PG.Quantity|PG.MaxLFQ|Precursor.Id\nS1"
    "|P1|TP53|1|10|a\n"
    "S1|P1|TP53|1|10|b\nS1|P2|ESR1|1|30|c\nS2|P1|TP53|1|20|a\nS2|P2|ESR1|1|0|c\n",
    "unmatched_quote": 'gene|S1|S2|description\nTP53|10|20|"open\nESR1|30||text\n',
    "two_unmatched_quotes": 'gene|S1|S2|description\nTP53|10|20|"open\nESR1|30||5"\n',
    "multiline_cell": 'gene|description|S1|S2\nTP53|"a\nb"|10|20\nESR1|c|30|\n',
    "unmatched_header_quote": 'gene,"S1,S2\nTP53,10,20\nESR1,30,\n',
}


@pytest.mark.parametrize("name", TABLES)
def test_table_has_one_column_per_sample(name, load_files):
    assert_omic_equal(load_files({"omic.txt": TABLES[name]}))


def test_long_parquet_table_retains_labels(tmp_path):
    table = EXPECTED.rename_axis("sample").reset_index().assign(label=["a", "b"])
    table.melt(["sample", "label"], var_name="gene").to_parquet(tmp_path / "omic.parquet")
    assert_omic_equal(cohort := load_cohort(tmp_path))
    assert cohort.labels.tolist() == ["a", "b"]


@pytest.mark.parametrize("ids", [["SD_01", "SD_02"], ["2019/1", "2019/2"], ["Area 1", "Area 2"]])
def test_sample_ids_named_like_quantities_are_retained(ids, load_files):
    assert load_files({"a.tsv": f"gene|{'|'.join(ids)}\nTP53|1|2\n"}).patients.tolist() == ids


def test_features_named_like_quantities_are_retained(load_files):
    text = "|CD3_count|CD3_area|CD8_count|CD8_area\nS1|1|2|3|4\nS2|5|6|7|8\n"
    assert load_files({"cells.tsv": text, "labels.tsv": LABELS}).omics["cells"].shape == (2, 4)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"S1.sf": SALMON, "S2.sf": SALMON}, "per-sample quantification"),
        ({"S1/quant.sf": SALMON, "labels.tsv": LABELS}, "per-sample quantification"),
        ({"a.tsv": "|baseMean|log2FoldChange|padj\nTP53|1|2|0.1\nMYC|3|4|1\n"}, "differential"),
        ({"a.tsv": "gene|logFC|t|P.Value|B\nTP53|1|2|0.1|1\nMYC|3|4|1|2\n"}, "differential"),
        ({"a.tsv": TABLES["tidy"] + "S1|TP53|11\n"}, "long table with different values"),
        ({"a.tsv": "sample|gene|x|y\nS1|A|1|2\nS1|B|3|4\n"}, "long table.*2 candidate"),
        ({"a.tsv": "patient|lipid|x\nS1|a|1\nS1|b|2\nS2|a|3\nS2|b|4\n"}, "long table"),
        ({"a.tsv": "gene|S1 x|S1 y|S2 x|S2 y\nA|1|2|3|4\n", "labels.tsv": LABELS}, "several quant"),
        ({"a.csv": 'gene,S1,note\nA,1,"x\nB,2,y\nC,3,z"\n'}, "unmatched quote"),
    ],
)
def test_ambiguous_layout_error_names_cause(files, message, load_files):
    with pytest.raises(ValueError, match=message):
        load_files(files)


def test_size_limit_applies_to_pivoted_matrix(load_files, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    rows = "".join(f"S{index // 2}|G{index}|1\n" for index in range(100))
    with pytest.raises(ValueError, match="too large"):
        load_files({"a.tsv": "sample|gene|value\n" + rows})


@pytest.mark.parametrize(("cell", "expected"), [('"x', "x"), ('"x\ny, z"', "x\ny, z")])
def test_clinical_quotes_lose_no_row(cell, expected, load_files):
    clinical = f"sample,age,remark\nS1,50,{cell}\nS2,60,w\n"
    cohort = load_files({"a.tsv": TABLES["tidy"], "clinical.csv": clinical})
    assert cohort.clinical["age"].tolist() == [50, 60]
    assert cohort.clinical["remark"].iloc[0].split() == expected.split()


def test_maf_excludes_non_mutations(load_files):
    statuses = ['"Somatic', "Germline", "Wildtype", "none", "LOH", '"Unknown', ""]
    rows = "".join(f"TP53|S{n}|Missense_Mutation|{status}\n" for n, status in enumerate(statuses))
    table = load_files({"calls.maf": MAF_HEADER + rows}).omics["calls"]
    assert table["TP53"].tolist() == [1, 1, 0, 0, 0, 1, 1]


def test_study_follows_meta_files(load_files):
    matrix = "Hugo_Symbol|S1|S2\nTP53|1.5|2.5\nMYC|3.5|4.5\n"
    profiles = {
        "a": ("SAMPLE_ATTRIBUTES", "PATIENT_ID|SAMPLE_ID|TMB\nP1|S1|1\nP1|S2|2\nP2|S3|3\n"),
        "b": ("CONTINUOUS\nstable_id: rna_seq_mrna", matrix),
        "c": ("Z-SCORE\nstable_id: rna_seq_mrna_median_Zscores", matrix),
        "d": ("Z-SCORE\nstable_id: rppa_Zscores", matrix),
        "e": ("SEG", "ID|chrom\nS1|1\n"),
        "f": ("DISCRETE_LONG", "Hugo_Symbol|Sample_Id|Value\nA|S1|-2\nB|S1|0\nA|S2|1\nB|S2|2\n"),
        "g": ("LIMIT-VALUE\npatient_level: true", "ENTITY_STABLE_ID|P1|P2\ndrug|> 8|<0.5\n"),
        "h": (
            "MAF\nvariant_classification_filter: Intron",
            MAF_HEADER + "A|S1|Silent|\nA|S2|Intron|\n",
        ),
    }
    files = {"case_lists/x.txt": "stable_id: demo_sequenced\ncase_list_ids: S1|S2|S3\n"}
    for name, (fields, text) in profiles.items():
        files[f"{name}_meta.txt"] = f"data_filename: {name}.txt\ndatatype: {fields}\n"
        files[f"{name}.txt"] = text
    omics = load_files(files).omics
    assert list(omics) == list("bdfgh")
    assert omics["f"].to_dict("list") == {"A": [-2, 1], "B": [0, 2]}
    assert omics["g"]["drug"].to_dict() == {"S1": 8, "S2": 8, "S3": 0.5}
    assert omics["h"]["A"].tolist() == [1, 0, 0]


def test_gct_sentinel_is_missing(load_files):
    text = "#1.3\n2|2|1|1\nid|symbol|S1|S2\nlabel|-666|a|-666\nTP53|-666|10|20\ne|ESR1|30|-666\n"
    assert_omic_equal(cohort := load_files({"a.gct": text}))
    assert cohort.classes == ["a"]


def test_geo_retains_repeated_characteristics(load_files):
    fields = [(1, "a"), (1, "b"), (2, "c")]
    text = "".join(f"!Sample_characteristics_ch{n}|drug: {x}|drug: {x}\n" for n, x in fields)
    text += "!series_matrix_table_begin\nID_REF|S1|S2\nA|1|2\n!series_matrix_table_end\n"
    actual = load_files({"a.txt": text}).clinical.loc["S1"].to_dict()
    assert actual == {"drug": "a", "drug (2)": "b", "drug_ch2": "c"}


@pytest.mark.parametrize(
    "text",
    [
        "Genes|LFQ intensity S1|LFQ intensity S2|Reverse\nTP53|10|20|\nALB|1|2|+\nESR1|30|0|\n",
        "Gene names|S1|S2|Potential contaminant\nTP53|10|20|\nALB|1|2|+\nESR1|30|0|\n",
        "Protein|Gene|S1|S2\nP1|TP53|10|20\ncontam_P2|ALB|1|2\nP3|ESR1|30|\n",
    ],
)
def test_contaminants_are_dropped_from_column_subset(text, load_files):
    assert_omic_equal(load_files({"protein.tsv": text}))


GCT = "#1.3\n2|2|1|1\nid|symbol|S1|S2\narm|na|a|b\nTP53|TP53|10|20\nESR1|ESR1|30|\n"


@pytest.mark.parametrize(
    "text",
    [
        GCT.replace("\n", "|\n"),
        GCT.replace("\n", "\r"),
        GCT.replace("\n", "\r\n"),
        GCT.replace("\n", "\n\n|||\n"),
        GCT.replace("id|", "Title|||\nid|"),
        "Title\n" + GCT,
    ],
)
def test_gct_variants_read_as_clean_file(text, load_files):
    cohort = load_files({"mrna.gct": text})
    assert_omic_equal(cohort)
    assert cohort.clinical["arm"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("experiment_annotation", "plex|channel|sample|dose\n1|126|S1|3\n1|127N|S2|4\n"),
        ("design", "file|sample|condition|replicate\na.raw|S1|a|1\nb.raw|S2|b|2\n"),
        ("brca_clinical_data_v2", "Study ID|Sample ID|Score\nx|S1|3\nx|S2|not performed\n"),
        (
            "download",
            "Study ID|Patient ID|Sample ID|Number of Samples Per Patient\nx|A|S1|1\nx|B|S2|1\n",
        ),
    ],
)
def test_sample_table_is_clinical(name, text, load_files):
    files = {"mrna.tsv": "gene|S1|S2\nTP53|10|20\nESR1|30|\n", f"{name}.tsv": text}
    assert_omic_equal(load_files(files))


def test_text_column_with_blank_first_rows_is_clinical(load_files):
    rows = "".join(f"S{n}|{n}.5|{n % 7}.5|{'AD' * (n >= 70)}\n" for n in range(100))
    cohort = load_files({"protein.tsv": "patient|TP53|ESR1|finding\n" + rows})
    assert cohort.clinical["finding"].count() == 30


def test_infinite_clinical_value_is_missing(load_files):
    files = {
        "mrna.tsv": "gene|S1|S2\nTP53|10|20\n",
        "clinical.tsv": "sample|delay\nS1|-Inf\nS2|3\n",
    }
    assert load_files(files).clinical["delay"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("NPX data||\nAssay|IL6|TNF\nOlinkID|OID01|OID02\nS1|1|2\n", "Export the long format"),
        (
            "SampleID|Assay|NPX|Sample_Type\nS1|IL6|1|CONTROL\nS1|TNF|2|CONTROL\n",
            "all 2 rows are controls",
        ),
    ],
)
def test_unusable_olink_export_error_names_cause(text, message, load_files):
    with pytest.raises(FileFormatError, match=message):
        load_files({"npx.tsv": text})
