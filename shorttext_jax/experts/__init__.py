"""The experts that the `_plus` models share, and the stack that joins them."""
