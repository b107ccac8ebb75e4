"""The generators, the discriminators, the losses and the checkpoint format."""
