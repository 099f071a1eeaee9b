"""Spark SQL expressions, evaluated on Arrow batches without a JVM."""

from armining.expressions.expression import Expression, compile_expression, compile_predicate

__all__ = ["Expression", "compile_expression", "compile_predicate"]
