"""Application of a trained adapter to images and datasets."""
