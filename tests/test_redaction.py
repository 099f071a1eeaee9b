import pytest

from armining.errors import InputError
from armining.redaction import redact_credentials, redact_json


@pytest.mark.parametrize(
    "text",
    [
        "s3a://AKIA:hunter2@shop/baskets",
        "s3a://AKIA:a/b+hunter2@shop/baskets",
        "ftp://me:p@hunter2@shop/baskets",
        "https://hunter2@git.example/baskets.csv",
        "https://shop.example/b?X-Amz-Credential=hunter2&X-Amz-Signature=hunter2",
        "wasbs://box@shop.blob.example/b?sv=hunter2&sig=hunter2",
        "sc://shop:443/;token=hunter2",
        "jdbc:sqlserver://shop;user=me;Password=hunter2",
        "spark.hadoop.fs.s3a.secret.key=hunter2",
        "fs.azure.account.key.shop.example=hunter2",
        "password = 'hunter2 hunter2'",
    ],
)
def test_a_credential_is_masked_in_any_error(text):
    message = str(InputError(f"'{text}' does not exist."))
    assert "hunter2" not in message
    assert message.endswith(" does not exist.")


@pytest.mark.parametrize(
    "text",
    [
        "abfss://box@shop.dfs.example/baskets",
        "hdfs://name:8020/users/me@shop/baskets",
        "https://shop.example/product?id=7&colour=red",
        "token=the",
        "token=3",
        "secretary=yes",
        "me@shop.example",
        "age=[25,40)",
    ],
)
def test_other_text_is_unchanged(text):
    assert redact_credentials(text) == text


def test_items_in_a_manifest_are_unchanged():
    options = {"where": "password='hunter2'", "drop": [{"contains": ["has_password=yes"]}]}
    assert redact_json(options) == options | {"where": "password=***"}


@pytest.mark.parametrize("column", ["token", "password", "t.`API key`", "accessToken", "password_hash"])
@pytest.mark.parametrize(
    "predicate",
    [
        "{} = 'tok123'",
        '{}=="tok123"',
        "{} <> 'it''s tok123'",
        r"{} != 'it\'s tok123'",
        "{} <=> r'tok123'",
        "{} = 9123123",
        "'tok123' = {}",
        "lower('tok123') = lower({})",
        "{} NOT IN ('a', 'tok123', \"tok123\")",
        "{} like 'tok123%'",
        "{} BETWEEN 'tok123' AND 'tok1234'",
        "{} IS NOT DISTINCT FROM 'tok123'",
        "substr(trim({}), 1, 6) = upper('tok123')",
        "startswith({}, 'tok123')",
        "{} = 'a' || 'tok123'",
    ],
)
def test_a_literal_compared_with_a_credential_column_is_masked(column, predicate):
    where = f"shop = 'north' AND {predicate.format(column)} AND country = 'France'"
    for text in (redact_json({"where": where})["where"], str(InputError(f"where={where!r} is invalid."))):
        assert "123" not in text
        assert "north" in text
        assert "France" in text
        assert redact_credentials(text) == text


@pytest.mark.parametrize("text", ["token = 'tok123", "fs.s3a.session.token=tok123"])
def test_a_token_without_closing_quotes_is_masked(text):
    assert "tok123" not in redact_credentials(text)


@pytest.mark.parametrize(
    "where", ["token_count > 5", "secretary = 'Ann'", "author = 'Ann'", "item = 'token'"]
)
def test_other_predicates_are_unchanged(where):
    assert redact_credentials(where) == where
