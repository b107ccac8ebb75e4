"""One pipeline per command: a function from a validated configuration to a result."""
