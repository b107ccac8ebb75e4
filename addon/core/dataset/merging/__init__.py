"""The implementation of `merge`: shards of one run, different runs, and the check for missing frames."""
