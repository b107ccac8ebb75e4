"""Infrastructure shared by all packages. It imports neither bpy nor any other part of sitesynth."""
