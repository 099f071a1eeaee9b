"""`armining.profile`."""

from functools import partial
from typing import Any

from armining.api.engine_selection import EngineSelector
from armining.errors import OptionError
from armining.options.declarations import InputOptions, Options, parse_options
from armining.pipeline.profiling import profile_input
from armining.presentation.dataset_profile import DatasetProfile


def profile(data: Any, **options: Any) -> DatasetProfile:
    """Describe an input, and estimate the number of itemsets at a series of minimum supports.

    Args:
        data: Any input that `mine` accepts.
        **options: The input options of `mine`, and `bins` and `binning`.

    Returns:
        A JSON-serializable dict that prints as tables. Pass its `suggested_min_support` to `mine`.

    >>> result = profile([["milk", "bread"]] * 30 + [["milk"]] * 70)
    >>> result["baskets"], result["distinct_items"]
    (100, 2)
    """
    allowed_names = {*InputOptions.model_fields, "bins", "binning"}
    if names := [name for name in options if name in Options.model_fields and name not in allowed_names]:
        raise OptionError(f"profile takes input options, bins and binning: omit {' and '.join(names)}.")
    return profile_with_options(data, parse_options(Options, options), EngineSelector())


def profile_with_options(data: Any, options: Options, selector: EngineSelector) -> DatasetProfile:
    """Run `profile` with validated `options`, on the engine that `selector` selects."""
    return selector.run_operation(options, data, partial(profile_input, options=options))
