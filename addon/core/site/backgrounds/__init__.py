"""Background images: loading, temporal medians, inpainting, procedural textures and illumination estimates."""
