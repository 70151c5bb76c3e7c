"""The PACS paper's baselines (its §4.2.1)."""
