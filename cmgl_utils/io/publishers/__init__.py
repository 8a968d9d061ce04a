"""Readers for the layouts in which the cohorts of the catalogue were published."""
