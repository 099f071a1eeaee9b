"""The components that miners share: constraints, sharding, traversal, projection and output."""
