"""The static scene geometry: drawn faces, triangle meshes and the terrain, with ray casting."""
