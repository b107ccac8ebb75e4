"""`sitesynth track`: tracks in metres from a fit and the footage or stream of its camera."""
