"""Infer the role of a column from its name."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cmgl_utils.data.names import match_pattern, normalise_column_name

_ID = r"s?(_submitter)?(_?(id|name|barcode|identifier|no|num|number|code))?"
_PERSON = re.compile(
    rf"(bcr_|tcga_)?(patient|case|subject|participant|donor|individual|person){_ID}"
    r"|(pt|pat|u?subj|animal|mouse)_?(id|no)"
)
_PATIENT = re.compile(rf"{_PERSON.pattern}|(bcr_|tcga_|tumor_)?(sample|specimen){_ID}|barcode")
_SYMBOL = re.compile(r"(hugo|hgnc|gene)_?(symbol|name)s?|symbol|gene")
_ANNOTATION = re.compile(
    r"(entrez|ensembl|gene|feature|probe|mirna|protein|locus|transcript|uniprot)s?"
    r"(_?(gene|stable))?(_?(id|name|type|biotype|length))?|id_ref|description|cytoband|strand"
    r"|chr|chrom|chromosome|start|end|length|position|genomic_coordinate"
    r"|entity_stable_id|composite_element_ref|target_id|ilmn_?id|probe_?set(_id)?"
)
_UNIT = r"(time|event|status|days|months|years|yrs)s?"
_OUTCOME = re.compile(
    rf"(os|dss|dfi|pfi|pfs|dfs|rfs|dmfs)(_?{_UNIT})?|efs_?{_UNIT}|days_to_\w+"
    r"|time_to_(death|event|relapse|recurrence|progression|metastasis)"
    rf"|((overall_|\w+_free_|\w+_specific_)?surv(ival)?|follow_?up)(_?{_UNIT})?"
    r"|vital_status|censor(ed|ship|ing)?|event_observed|death(_from_\w+)?|dead|deceased|futime|fustat"
)
_CLINICAL = re.compile(
    rf"{_OUTCOME.pattern}|(\w+_)?(label|subtype)s?|(label|subtype|class)_(id|code|num|encoded)"
    r"|class|pam50|outcome|diagnosis|response|relapse|recurrence|batch(_(id|no|number))?|group(_id)?"
    r"|gender|age_(at_\w+|(in_)?(years|yrs|days))|diagnosis_age"
    r"|\w+_(stage|grade)|tumou?r_size"
)
# Names that are not features of any omic. Matched only after the orientation is resolved.
_COVARIATE = re.compile(
    r"([a-z]+_)+(days|weeks|months|years|yrs)(_[a-z]+)*|(days|weeks|months|years|yrs)(_[a-z]+)+"
    r"|time_?to_?[a-z_]+|(ttp|ttr|ttf|tte|drfs|bcss|css|lrfs|mfs|pfs2)_?(time|event|status)"
    r"|(death|relapse|recurrence|progression|metastasis|follow_?up|fu)_?(time|event|status|date)"
    r"|(year|date)_of_[a-z_]+|last_(contact|follow_?up)[a-z_]*"
    r"|([a-z]+_|tumou?r)?(purity|ploidy|cellularity)|relapsed|recurred|progressed|died"
    r"|(os|pfs|dfs|rfs|dss|pfi|ttp)_(\d+_?)?[a-z]\w*|lymph_nodes?_[a-z_]+"
    r"|bmi|body_mass_index|(ecog|karnofsky)[a-z_]*|performance_status|smok(er|ing)[a-z_]*"
)
# Words that mark a column as clinical among genes, probes or a numbered series.
CLINICAL_WORDS = (
    r"os|pfs|dfs|rfs|dss|pfi|dfi|ttp|surv(ival)?|death|dead|died|alive|vital|relapsed?|recur(rence|red)"
    r"|progress(ion|ed)|metasta(sis|tic)|respon(se|der)|outcome|event|status|time|follow_?up|censor\w*"
    r"|age|sex|stage|grade|gleason|weight|height|bmi|purity|ploidy|tmb|msi|rin|pmi|npi|kps|nodes"
    r"|score|tumou?r|treat(ment|ed)|\w*therapy|dose|race|ethnicity|menopaus\w+"
    r"|platelets?|plt|wbc|rbc|neutrophils?|lymphocytes?|ldh|mutation_count"
)
# Laboratory values, which may also be features of a protein panel.
ANALYTE_WORDS = r"ha?emoglobin|hb|hgb|albumin|crp|psa|cea|afp|ca_?125|ca_?19_?9|ki_?67|alt|ast|alp"
# Words that mark a column as a measurement, or as a feature that has no name.
FEATURE_WORDS = r"copies|protein|factor|receptor|ligand|antigen|kinase|unknown|unnamed|na|nan|none"
_BATCH_PREFIX = (
    r"(seq|sequencing|rna|dna|rna_?seq|lib|library|prep|extraction|processing|hyb|hybridi[sz]ation"
    r"|array|assay|scan|sample|tmt|ms|pcr|bcr|tcga|geo|data|source|study|trial|clinical|medical"
    r"|collection|collecting|recruit(ment|ing)|enroll?(ment|ing)|treating|submitting|experiment"
    r"|technical|analysis|expression|methylation|mrna|mirna|original|orig)_?"
)
_BATCH = re.compile(
    rf"(({_BATCH_PREFIX})*(batch|study|plate|cent(er|re)|run|flow_?cell|lane"
    r"|platform|data_?set|cohort|institut(e|ion)|hospital|lab|laboratory|instrument|sequencer"
    r"|machine|scanner|chip|sentrix|plex|operator)|site|tss|gse|gpl|data_?source|tmt_?set"
    r"|((tissue_?)?source|study|trial|clinical|collection|recruit(ment|ing)|enroll?(ment|ing)"
    r"|hospital|sequencing|processing)_?site"
    r"|(scan|run|seq|sequencing|processing|extraction|hyb|hybridi[sz]ation)_?date)"
    r"(_?(id|no|nr|num|number|name|code|barcode|accession|model))?"
)
# Batch names that may instead be a file's title or a sample's name.
_FREE_FORM_BATCH = re.compile(r"\w+_batch(_?(id|no|number))?|batch_[a-z_]+")
# Batch names that may instead name the column of sample IDs or of feature names.
_BATCH_OR_ID = re.compile(
    r"(study|hospital|lab|chip|cohort|run)_?(id|no|nr|num\w*|code|acc\w*)|run"
)
# In a clinical table, a name with one of these words is a batch, unless it has one of the next two.
_BATCH_WORDS = set(
    """batch plate plates site source study cohort dataset biobank clinic centre center hospital
    institute institution lab laboratory platform instrument sequencer flowcell lane run lot kit
    operator technician""".split()
)
_BIOLOGICAL_WORDS = set(
    """age treatment therapy response outcome subtype class label diagnosis grade stage tumor tumour
    cancer disease anatomic anatomical metastasis metastatic recurrence relapse mutation""".split()
)
# They rule out a batch in `hospital stay` or `lab value`, yet `fixation days` may be technical.
_QUALIFIER_WORDS = set(
    """days weeks months years time stay arm status result value test score count type primary
    biopsy resection origin binding splice germinal on off ch patient subject""".split()
)
# They are biological, except in a batch's name, such as `pathology lab`.
_DIAGNOSIS_STEMS = re.compile("histolog|patholog|cancer|disease|tumou?r|clust|tissue")
_DECLARED_COLUMNS: ContextVar[frozenset[str]] = ContextVar("declared_columns", default=frozenset())
_CLINICAL_OR_GENE = ("age", "sex", "stage", "grade", "type", "target", "time", "status", "event")
# Row names of unassigned reads in the output of HTSeq, STAR and featureCounts.
_READ_COUNTER = (
    r"X?(__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|Unassigned_\w+"
)


def is_patient_column(name: str) -> bool:
    """Return whether the column `name` holds person IDs or sample IDs."""
    return bool(_PATIENT.fullmatch(normalise_column_name(name)))


def is_person_column(name: str) -> bool:
    """Return whether the column `name` holds person IDs, as opposed to sample IDs."""
    return bool(_PERSON.fullmatch(normalise_column_name(name)))


def is_outcome_column(name: str) -> bool:
    """Return whether the column `name` holds a survival time or an event indicator."""
    return bool(_OUTCOME.fullmatch(normalise_column_name(name)))


def is_covariate_column(name: str) -> bool:
    """Return whether the column `name` holds a duration, or a covariate that no omic measures."""
    return bool(_COVARIATE.fullmatch(normalise_column_name(name)))


def is_batch_column(name: str) -> bool:
    """Return whether the column `name` holds a batch, study, site, plate, run or platform."""
    key = normalise_column_name(name)
    return bool(_BATCH.fullmatch(key) or _FREE_FORM_BATCH.fullmatch(key))


def has_batch_word(name: str) -> bool:
    """Return whether a word of `name` suggests a batch, as in `RPPA plate` or `Batch2`."""
    words = _split_words(name)
    return bool(words & _BATCH_WORDS and not words & (_BIOLOGICAL_WORDS | _QUALIFIER_WORDS))


def has_biological_name(name: str) -> bool:
    """Return whether `name`, or a word of it as in `pam50_claudin`, has a clinical meaning."""
    key = normalise_column_name(name)
    is_biological = _split_words(name) & _BIOLOGICAL_WORDS or _DIAGNOSIS_STEMS.search(key)
    return bool(is_biological) or any(map(is_clinical_column, [key, *key.split("_")]))


def _split_words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def is_clinical_column(name: str) -> bool:
    """Return whether the column `name` holds a label, an outcome, a covariate or a batch.

    A short upper-case name such as `AGE` may be a gene symbol, and does not match.
    """
    key = normalise_column_name(name)
    if _CLINICAL.fullmatch(key) or name in _DECLARED_COLUMNS.get():
        return True
    if _BATCH.fullmatch(key) and not _BATCH_OR_ID.fullmatch(key):
        return name.islower() or len(key) > 4 or key == "site"
    return key in _CLINICAL_OR_GENE and not name.isupper()


@contextmanager
def register_clinical_columns(names: Iterable[str]) -> Iterator[None]:
    """Make `is_clinical_column` accept `names`, so that file readers allow text under them."""
    token = _DECLARED_COLUMNS.set(frozenset(n for n in names if not is_patient_column(n)))
    try:
        yield
    finally:
        _DECLARED_COLUMNS.reset(token)


def find_label_column(names: Iterable[str], label: str | None) -> str | None:
    """Return the first of `names` that matches `label`, or a default name if `label` is None."""
    keys = (normalise_column_name(label),) if label else ("label", "labels", "subtype", "class")
    return next((n for key in keys for n in names if normalise_column_name(n) == key), None)


def find_read_counters(names: Iterable[str]) -> np.ndarray:
    """Return a mask of the `names` that are counters of unassigned reads, such as `N_unmapped`."""
    return match_pattern(pa.array(names, pa.string()), _READ_COUNTER)


def find_special_columns(names: Iterable[str], label: str | None = None) -> list[int]:
    """Prefilter column names with one vectorised match, which is fast for 450,000 probes.

    Args:
        names: the column names.
        label: the name of the label column.

    Returns:
        The indices of the names that may be an ID, an annotation or a clinical variable.
    """
    keys = pc.replace_substring_regex(pa.array(names, pa.string()), r"[^\pL\pN_]+", "_")
    patterns = [
        regex.pattern for regex in (_PATIENT, _SYMBOL, _ANNOTATION, _CLINICAL, _BATCH, _COVARIATE)
    ]
    patterns += [_FREE_FORM_BATCH.pattern]
    patterns += map(normalise_column_name, _DECLARED_COLUMNS.get())
    patterns += [
        *_CLINICAL_OR_GENE,
        r"efs|\w+_(time|event)",
        normalise_column_name(label or "label"),
    ]
    return np.flatnonzero(match_pattern(pc.utf8_trim(keys, "_"), "|".join(patterns))).tolist()


def is_symbol_column(name: str) -> bool:
    """Return whether the column `name` holds gene symbols."""
    return bool(_SYMBOL.fullmatch(normalise_column_name(name)))


def is_feature_column(name: str) -> bool:
    """Return whether the column `name` holds feature IDs or feature annotations."""
    return is_symbol_column(name) or bool(_ANNOTATION.fullmatch(normalise_column_name(name)))


def is_summary_name(name: str) -> bool:
    """Return whether `name`, of a last row or column, denotes a total or a mean."""
    return normalise_column_name(name) in ("total", "grand_total", "sum", "mean", "average")
