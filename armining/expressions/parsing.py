"""Parse a Spark SQL expression with sqlglot."""

import re
from collections.abc import Iterable

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from armining.errors import OptionError

# Spark accepts any other keyword as a column name, but sqlglot reserves many of them.
EXPRESSION_KEYWORD = re.compile(
    "all|and|any|as|between|case|current_date|current_timestamp|distinct|div|else|end|escape|false|ilike|in|"
    "interval|is|like|not|null|or|regexp|rlike|some|then|true|when",
    re.IGNORECASE,
)


def tokenize_sql(text: str, column_names: Iterable[str], option_name: str) -> list[Token]:
    """Return the tokens of `text`, in which a keyword that names a column is an identifier."""
    try:
        # At the start of its input, sqlglot reads a word such as `release` as a command.
        tokens = Dialect.get_or_raise("spark").tokenize(f",{text}")[1:]
    except SqlglotError:
        raise _create_syntax_error(text, option_name, "a quote or a comment is not closed") from None
    for token in tokens:
        token.start, token.end = token.start - 1, token.end - 1
    names = {name.casefold() for name in column_names if not EXPRESSION_KEYWORD.fullmatch(name)}
    types = [None, *(token.token_type for token in tokens), None]
    for token, previous_type, next_type in zip(tokens, types, types[2:], strict=False):
        if (
            token.text.casefold() in names
            and token.text.isidentifier()
            and text[token.start : token.end + 1] == token.text
            and previous_type not in (TokenType.ALIAS, TokenType.DCOLON, TokenType.DISTINCT)
            and previous_type not in (TokenType.NUMBER, TokenType.STRING, TokenType.VAR)
            and next_type not in (TokenType.L_PAREN, TokenType.STRING)
        ):
            token.token_type = TokenType.IDENTIFIER
    return tokens


def parse_tokens(tokens: list[Token], text: str, option_name: str) -> exp.Expr:
    """Return the syntax tree of the `tokens` of `text`. Raise OptionError unless they are one expression."""
    try:
        trees = Dialect.get_or_raise("spark").parser().parse_into(exp.Condition, tokens, text)
    except SqlglotError as error:
        details = getattr(error, "errors", None) or [{}]
        raise _create_syntax_error(text, option_name, f"at or near {details[0].get('highlight')!r}") from None
    if len(trees) != 1 or trees[0] is None or tokens[-1].token_type == TokenType.SEMICOLON:
        raise _create_syntax_error(text, option_name, "expected exactly one expression")
    return trees[0]


def _create_syntax_error(text: str, option_name: str, detail: str) -> OptionError:
    return OptionError(
        f"{option_name}={text!r} is not a SQL expression. Syntax error: {detail}. "
        "Put text in 'quotes', and a name with spaces or dots in `backticks`."
    )
