"""PACS+: an n-gram SVM and two small networks that learn from context, blended."""
