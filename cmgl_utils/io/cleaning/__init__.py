"""Turn tables into the clean, joined tables of a cohort."""
