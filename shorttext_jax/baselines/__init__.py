"""What both papers' baselines are built from."""
