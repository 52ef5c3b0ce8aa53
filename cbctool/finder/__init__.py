"""What a model knows of its objects, whatever its head: whether an image shows one, and which cells make it up."""
