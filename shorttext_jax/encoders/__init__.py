"""Pretrained encoders: fetching them, and running them in Flax or PyTorch."""
