"""A reader for each kind of source. Each yields the wanted columns as `Batch`es."""
