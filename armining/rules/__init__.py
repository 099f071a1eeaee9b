"""Association rules: generation, filtering, significance tests, recommendation and evaluation."""
