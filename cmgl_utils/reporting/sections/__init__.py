"""Prepare the results that the report sections of several chapters show."""
