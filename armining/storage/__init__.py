"""File system interfaces, path parsing, and the file names of a saved result."""
