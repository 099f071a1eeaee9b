"""Comparison of result tables regardless of row order."""


def assert_tables_equal(actual, expected):
    assert actual.schema.types == expected.schema.types
    assert sorted(actual.to_pylist(), key=repr) == sorted(expected.to_pylist(), key=repr)


def assert_models_equal(actual, expected):
    for name in ("itemsets", "rules", "groups"):
        assert_tables_equal(actual.to_arrow(name), expected.to_arrow(name))
