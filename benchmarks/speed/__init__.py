"""Our models beside PyTorch, PyG and fastText, on the same work."""
