"""The classifier heads and their fitting. Tensors in, tensors out."""
