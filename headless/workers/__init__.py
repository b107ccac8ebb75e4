"""Worker processes that run Blender, the messages that they exchange, and local and Dask pools of them."""
