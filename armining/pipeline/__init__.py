"""The operations on any engine: mining, rescoring, profiling, recommendation and evaluation."""
