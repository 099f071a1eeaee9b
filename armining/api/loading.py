"""`armining.load` and `armining.load_recommender`."""

import os
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from armining.api.engine_selection import EngineSelector
from armining.api.model import Model
from armining.errors import InputError, OptionError
from armining.execution.resources import ResourceScope
from armining.options.declarations import EngineOptions, Options, parse_options
from armining.persistence.manifests import MODEL_TYPES
from armining.persistence.saved_tables import SavedTables
from armining.persistence.stores import ResultStore, resolve_partition
from armining.pipeline.backend import Backend
from armining.pipeline.mining import MiningRun
from armining.pipeline.mining_result import SavedResult
lazy from armining.api.comparison import Comparison
lazy from armining.api.sequence_model import SequenceModel
lazy from armining.options.sequence_options import SequenceOptions
lazy from armining.pipeline.sequence_mining import SavedSequenceResult
lazy from armining.rules.online_recommender import Recommender


class OpenResult(NamedTuple):
    """A saved result of any type, and the backend that reads it."""

    path: str
    partition: str | None  # never "latest"
    saved_tables: SavedTables
    store: ResultStore
    backend: Backend
    selector: EngineSelector  # for later operations on the result


def load(
    path: str | os.PathLike[str],
    output_partition: str | None = None,
    *,
    engine: Literal["auto", "local", "spark"] = "auto",
    threads: int | None = None,
    memory_limit: int | str | None = None,
    work_dir: str | os.PathLike[str] | None = None,
) -> Model | Any:
    """Open a saved model or `Comparison`. Either engine opens a result that either one saved.

    Args:
        path: A directory, or `"table:db.name"`.
        output_partition: The partition that the model was saved to, such as `"run_date=2027-01-02"`, or
            `"latest"` for the one that was published last.
        engine: As for `mine`. With "auto", a local directory starts no JVM.
        threads, memory_limit: The resources of the local engine.
        work_dir: As for `mine`: the directory for what `with_rules` and `support` cache.

    >>> import armining, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     armining.mine([["milk", "bread"]]).save(directory)
    ...     load(directory).to_arrow("itemsets").num_rows
    3
    """
    options = parse_options(
        EngineOptions,
        {"engine": engine, "threads": threads, "memory_limit": memory_limit, "work_dir": work_dir},
    )
    result = open_result(os.fspath(path), output_partition, options, EngineSelector())
    manifest = result.saved_tables.manifest
    if manifest.kind == "comparison":
        changes = result.saved_tables.get_table("changes")
        return Comparison(
            changes, manifest.to_dict(), result.backend, result.selector, ResourceScope(), result.store
        )
    return _create_model(result, options)


def load_recommender(
    path: str | os.PathLike[str],
    by: str = "confidence",
    fallback: Literal["popular"] | None = None,
    *,
    include_categories: bool = False,
    exclude_items: Any = None,
    output_partition: str | None = None,
    engine: Literal["auto", "local", "spark"] = "auto",
) -> Recommender:
    """Read the rules of a saved model into memory, to recommend for one basket at a time.

    `path`, `output_partition` and `engine` are as for `load`, and the others as for `Model.recommend`.
    """
    options = parse_options(EngineOptions, {"engine": engine})
    with load_model(os.fspath(path), output_partition, options, EngineSelector()) as model:
        return model.to_recommender(
            by, fallback, include_categories=include_categories, exclude_items=exclude_items
        )


def load_model(
    path: str,
    partition: str | None,
    options: EngineOptions,
    selector: EngineSelector,
    option_name: str = "output_partition",
) -> Model:
    """Run `load` with the engine options in `options`. Messages call `partition` `option_name`."""
    return _create_model(open_result(path, partition, options, selector, option_name), options)


def open_result(
    path: str,
    partition: str | None,
    options: EngineOptions,
    selector: EngineSelector,
    option_name: str = "output_partition",
) -> OpenResult:
    """Open the result at `partition` of `path`, on the engine that `selector` selects for `options`."""
    backend = replace(selector, locations=(*selector.locations, path)).create_backend(options)
    partition = resolve_partition(partition, partial(backend.open_store, path))
    store = backend.open_store(path, partition)
    bound_selector = selector.bind_backend(backend, options.engine)
    return OpenResult(path, partition, store.open_tables(option_name), store, backend, bound_selector)


def _create_model(result: OpenResult, options: EngineOptions) -> Model:
    path, partition, saved_tables, store, backend, selector = result
    manifest = saved_tables.manifest
    if manifest.kind not in MODEL_TYPES:
        raise InputError(f"{path} contains {manifest.kind}, not a model. {saved_tables.location_hint}")
    manifest.validate_model_keys(path)
    overrides = {name: getattr(options, name) for name in EngineOptions.model_fields} | {
        "output_partition": partition
    }
    model_type, options_type, result_type = (
        (SequenceModel, SequenceOptions, SavedSequenceResult)
        if manifest.kind == "sequences"
        else (Model, Options, SavedResult)
    )
    try:
        model_options = parse_options(options_type, manifest.options | overrides)
    except OptionError as error:
        raise InputError(f"The manifest of {path} is damaged. {error}") from None
    run = MiningRun(result_type(saved_tables, model_options), model_options, manifest.to_dict())
    return model_type(run, backend, selector, [ResourceScope()], store)
