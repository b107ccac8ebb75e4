"""The experiments of the two papers: data generation, training, scoring, and result tables."""
