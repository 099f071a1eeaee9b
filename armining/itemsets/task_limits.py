"""Per-task size limits, scaled to the memory that an engine gives each task."""

from armining import limits
from armining.execution.engine import Engine


def scale_limit(limit: int, engine: Engine) -> int:
    """Scale `limit`, which assumes `limits.MAX_TASK_MEMORY_BYTES`, to `engine.task_memory_bytes`."""
    return -(-limit * engine.task_memory_bytes // limits.MAX_TASK_MEMORY_BYTES)
