"""The local engine: threads in the calling process, with no JVM."""
