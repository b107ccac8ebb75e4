"""The model behind the panel: a possibly incomplete scene document, its drawing tools and its validation."""
