"""Dataset mixing, data augmentation and the training loop. The entry point is `run.run_training`."""
