"""PACS+: the experts that learn from context, which only training has."""
