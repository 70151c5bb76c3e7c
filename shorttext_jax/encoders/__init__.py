"""Pretrained encoders: fetching them, and running them in ONNX Runtime, Flax or PyTorch."""
