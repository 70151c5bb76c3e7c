"""The GR-GCN paper's baselines and ablations (its §4.1 and §4.3)."""
