"""`Model`: the itemsets and rules of a run, and their application to other baskets."""

import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, ClassVar, Literal

import pyarrow as pa
lazy import pandas as pd

from armining.api.model_base import ModelBase
from armining.api.result_base import PathArgument
from armining.execution.resources import open_temporary_scope
from armining.options.declarations import (
    BaseOptions,
    InputOptions,
    OutputOptions,
    parse_options,
)
from armining.pipeline.backend import Backend
lazy from armining.options.recommendation_options import BacktestOptions, RecommendationOptions
lazy from armining.pipeline.backtest import derive_rule_changes, run_backtest
lazy from armining.pipeline.derived_output import DerivedOutputWriter
lazy from armining.pipeline.evaluation import evaluate_rules, save_evaluation
lazy from armining.pipeline.recommendation import RecommendationRequest, build_run_index
lazy from armining.pipeline.sequence_recommendation import NextItemRequest
lazy from armining.rules.online_recommender import Recommender
lazy from armining.spark.sessions import DataFrame
lazy from armining.spark.tables import to_dataframe

_RESOURCE_OPTIONS = ("threads", "memory_limit", "work_dir")


class Model(ModelBase):
    """The result of `armining.mine` or `armining.load`. No method changes its itemsets or rules.

    Attributes:
        summary: The manifest, as a dict. After `save`, it includes the saved files and the write time.
        options: The options of the run, including the inferred layout.
        engine: The engine that caches the result.

    >>> import armining
    >>> with armining.mine([["milk", "bread"], ["milk", "bread"], ["tea"]], min_count=2) as model:
    ...     model, model.with_rules(consequent="milk").summary["rules"]
    (<armining.Model: 3 itemsets and 2 rules from 3 baskets>, 1)
    """

    _input_options_type: ClassVar[type[InputOptions]] = InputOptions

    def recommend(
        self, baskets: Any, k: int = 5, by: str = "confidence", exclude_items: Any = None, **options: Any
    ) -> DataFrame:
        """Return `baskets` as a lazy Spark DataFrame, with the column `recommendations`.

        Args:
            baskets: Any input that `armining.mine` accepts, or a streaming DataFrame.
            k: The maximum number of items for a basket.
            by: The column of `rules` that ranks the items.
            exclude_items: Items that are never recommended.
            **options: `fallback="popular"` to fill up to `k` with frequent items; `include_categories=True`
                to recommend hierarchy categories and attributes; input options, which override the model's.
        """
        request = self._create_request(options | {"k": k, "by": by, "exclude_items": exclude_items})
        if request.options.engine == "local":
            backend = self._selector.create_backend(request.options, baskets)
            return to_dataframe(request.compute_table(backend, baskets), self._selector.get_session())
        spark_backend = self._selector.create_spark_backend(request.options, baskets)
        if isinstance(request, RecommendationRequest):  # a projection, which also applies to a stream
            return spark_backend.append_dataframe_column(*request.prepare_column(spark_backend, baskets))
        return to_dataframe(request.compute_table(spark_backend, baskets), spark_backend.engine.spark)

    def recommend_to_arrow(
        self, baskets: Any, k: int = 5, by: str = "confidence", exclude_items: Any = None, **options: Any
    ) -> pa.Table:
        """Return the rows of `recommend` in memory. On the local engine this needs no JVM.

        >>> import armining
        >>> table = armining.mine([["milk", "bread"]]).recommend_to_arrow([["milk"]], k=1)
        >>> table["recommendations"][0][0]["item"].as_py()
        'bread'
        """
        request = self._create_request(options | {"k": k, "by": by, "exclude_items": exclude_items})
        with open_temporary_scope():
            return self._selector.run_operation(
                request.options,
                baskets,
                lambda backend, data: request.compute_table(backend, data).to_arrow(),
            )

    def save_recommendations(
        self,
        baskets: Any,
        path: PathArgument,
        overwrite: bool = False,
        output_partition: str | None = None,
        *,
        run_id: str | None = None,
        k: int = 5,
        by: str = "confidence",
        **options: Any,
    ) -> dict[str, Any]:
        """Save the rows of `recommend` atomically, and return the manifest.

        Args:
            baskets: The baskets to recommend for, as for `recommend`, which also defines the other options.
            path, overwrite, output_partition: The output, as for `save`.
            run_id: The identifier to record in the manifest.
        """
        request = self._create_request(options | {"k": k, "by": by})
        create_writer = self._bind_writer("recommendations", path, overwrite, output_partition, run_id)
        with open_temporary_scope():
            return self._selector.run_operation(
                request.options,
                baskets,
                lambda backend, data: request.save_recommendations(backend, data, create_writer(backend)),
            )

    def to_recommender(
        self,
        by: str = "confidence",
        fallback: Literal["popular"] | None = None,
        *,
        include_categories: bool = False,
        exclude_items: Any = None,
    ) -> Recommender:
        """Return a `Recommender`, for one basket at a time. The arguments are as for `recommend`."""
        ranking = {"by": by, "fallback": fallback, "include_categories": include_categories}
        request = self._create_request(ranking | {"exclude_items": exclude_items})
        return Recommender(build_run_index(request.run, request.ranking, request.options.exclude_items))

    def backtest(
        self, data: Any, k: int = 5, min_confidences: Iterable[float] | None = None, **options: Any
    ) -> pd.DataFrame:
        """Hide each item of each basket in turn, and measure how often the rest of the basket predicts it.

        Args:
            data: Baskets that the model was not mined from: any input that `armining.mine` accepts.
            k: The number of recommendations in each trial.
            min_confidences: The thresholds to compare. By default, the model's own.
            **options: The other arguments of `recommend`.

        Returns:
            `method`, `min_confidence`, `trial_count`, `hit_rate`, `mean_reciprocal_rank` and `coverage`, in a
            row for the most frequent items and then one for the rules at each threshold.
        """
        dataframe: pd.DataFrame = self.backtest_to_arrow(data, k, min_confidences, **options).to_pandas()
        return dataframe

    def backtest_to_arrow(
        self, data: Any, k: int = 5, min_confidences: Iterable[float] | None = None, **options: Any
    ) -> pa.Table:
        """Return the rows of `backtest` as an Arrow table."""
        options |= {"k": k, "min_confidences": min_confidences}
        ranking, input_options = self._split_options(BacktestOptions, options)
        changes = derive_rule_changes(self.options, ranking)
        with self.with_rules(**changes) if changes else nullcontext(self) as model:
            return self._selector.run_operation(
                input_options,
                data,
                lambda backend, data: run_backtest(backend, data, model._run, input_options, ranking),
            )

    def evaluate(self, other_data: Any, **options: Any) -> DataFrame:
        """Return the rules as a Spark DataFrame, with their measures on `other_data` as `holdout_*`.

        Args:
            other_data: Any input that `armining.mine` accepts.
            **options: Input options, which override those of the model.
        """
        run, input_options = self._run, self._parse_input_options(options)

        def evaluate_to_dataframe(backend: Backend, data: Any) -> DataFrame:
            return to_dataframe(
                evaluate_rules(backend, data, run, input_options).rules, self._selector.get_session()
            )

        with self._activate_scope():
            return self._selector.run_operation(input_options, other_data, evaluate_to_dataframe)

    def evaluate_to_arrow(self, other_data: Any, **options: Any) -> pa.Table:
        """Return the rows of `evaluate` in memory. On the local engine this needs no JVM.

        >>> import armining
        >>> model = armining.mine([["milk", "bread"]], consequent="bread")
        >>> model.evaluate_to_arrow([["milk", "bread"], ["milk"]])["holdout_confidence"].to_pylist()
        [0.5]
        """
        run, input_options = self._run, self._parse_input_options(options)
        with open_temporary_scope():
            return self._selector.run_operation(
                input_options,
                other_data,
                lambda backend, data: evaluate_rules(backend, data, run, input_options).rules.to_arrow(),
            )

    def save_evaluation(
        self,
        other_data: Any,
        path: PathArgument,
        overwrite: bool = False,
        output_partition: str | None = None,
        *,
        run_id: str | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Save the rows of `evaluate` atomically, and return the manifest. Its `evaluation` has the totals.

        Args:
            other_data: The holdout baskets, as for `evaluate`, which also defines `options`.
            path, overwrite, output_partition: The output, as for `save`.
            run_id: The identifier to record in the manifest.
        """
        run, input_options = self._run, self._parse_input_options(options)
        create_writer = self._bind_writer("evaluation", path, overwrite, output_partition, run_id)
        return self._selector.run_operation(
            input_options,
            other_data,
            lambda backend, data: save_evaluation(backend, data, run, input_options, create_writer(backend)),
        )

    def _parse_input_options(self, options: dict[str, Any]) -> InputOptions:
        """Validate `options`. The model's resource options are their defaults."""
        defaults = {name: value for name in _RESOURCE_OPTIONS if (value := getattr(self.options, name))}
        return parse_options(self._input_options_type, defaults | options)

    def _split_options[Section: BaseOptions](
        self, section: type[Section], options: dict[str, Any]
    ) -> tuple[Section, InputOptions]:
        """Validate the `options` that `section` declares, and the others as input options."""
        declared = {name: value for name, value in options.items() if name in section.model_fields}
        others = {name: value for name, value in options.items() if name not in declared}
        return parse_options(section, declared), self._parse_input_options(others)

    def _create_request(self, options: dict[str, Any]) -> RecommendationRequest | NextItemRequest:
        ranking, input_options = self._split_options(RecommendationOptions, options)
        return RecommendationRequest(self._run, input_options, ranking)

    def _bind_writer(
        self, result_type: str, path: PathArgument, overwrite: bool, partition: str | None, run_id: str | None
    ) -> Callable[[Backend], DerivedOutputWriter]:
        options = parse_options(OutputOptions, {"output_partition": partition, "run_id": run_id})
        return lambda backend: DerivedOutputWriter(
            self._selector.open_output_store(backend, os.fspath(path), partition),
            result_type,
            overwrite,
            options,
        )
