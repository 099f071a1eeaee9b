"""The interfaces between the algorithms and an engine, and the local engine."""
