"""Exact association rule mining, on one machine or on Apache Spark.

>>> import armining
>>> model = armining.mine([["milk", "bread"], ["milk", "bread"], ["tea"]], min_support=0.5)
>>> model.support(["milk", "bread"])
2
"""

from armining.errors import (
    ArminingError,
    BudgetError,
    InputError,
    OptionError,
    OutputError,
    ServiceUnavailableError,
)

# These imports are lazy, so that the command line and Spark's workers load only what they need.
lazy from armining.api.comparison import Comparison, compare
lazy from armining.api.loading import load, load_recommender
lazy from armining.api.mining import mine
lazy from armining.api.model import Model
lazy from armining.api.profiling import profile
lazy from armining.api.sequence_mining import mine_sequences
lazy from armining.api.sequence_model import SequenceModel
lazy from armining.rules.online_recommender import Recommendation, Recommender

__version__ = "0.3.0"
__all__ = [
    "ArminingError",
    "BudgetError",
    "Comparison",
    "InputError",
    "Model",
    "OptionError",
    "OutputError",
    "Recommendation",
    "Recommender",
    "SequenceModel",
    "ServiceUnavailableError",
    "compare",
    "load",
    "load_recommender",
    "mine",
    "mine_sequences",
    "profile",
]
