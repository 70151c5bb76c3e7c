"""GR-GCN+: text and graph give evidence for each class, and a small network weighs it."""
