"""Putting a model to work: ONNX, an HTTP server, Arrow batches and Ray."""
