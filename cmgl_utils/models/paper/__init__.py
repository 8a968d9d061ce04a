"""The authors' CMGL: evidential networks, then one Stage 2 at the best k."""
