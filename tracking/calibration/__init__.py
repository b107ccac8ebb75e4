"""From boxes to metres: camera refinement, ground positions, and speeds with their uncertainty."""
