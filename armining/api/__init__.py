"""The public functions and `Model`: they validate options, select an engine and call the pipeline."""
