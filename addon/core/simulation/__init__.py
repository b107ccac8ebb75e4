"""Traffic simulation for clips: from a site, a seed and a clip index to consecutive frame specifications."""
