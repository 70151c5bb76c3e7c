"""The page on which people label rows, and the models that learn behind it."""
