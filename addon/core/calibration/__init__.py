"""Camera calibration from files, point correspondences, a ground rectangle or vanishing points."""
