"""Standalone programs that are measured as whole processes. They import only what their task needs."""
