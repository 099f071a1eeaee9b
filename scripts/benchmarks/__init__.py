"""A data generator, and benchmarks of armining against its peers."""
