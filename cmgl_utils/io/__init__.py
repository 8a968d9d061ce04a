"""Read files, and infer the layout of each table and the role of each column."""
