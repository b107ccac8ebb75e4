"""The correction loop: frames to review, the import of their labels, and training with them."""
