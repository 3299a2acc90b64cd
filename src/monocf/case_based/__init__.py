"""MBC and GCF, the paper's methods, which learn from pairs of cases what to change."""
