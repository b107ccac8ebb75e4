"""Everything that runs without a window: the command line, its pipelines and their worker processes."""
