"""The experts for a long list of classes, which search it and score only what they find."""
