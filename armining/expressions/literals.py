"""Spark's lexical rules for literals and function names, where sqlglot's syntax tree loses information."""

import re
from decimal import Decimal

import pyarrow as pa
from sqlglot.tokenizer_core import Token, TokenType

from armining.expressions.data_types import BIGINT, DOUBLE, FLOAT, INT, MAX_PRECISION, TYPES_BY_NAME
from armining.expressions.nodes import UnsupportedConstructError
from armining.expressions.parsing import EXPRESSION_KEYWORD

FUNCTION_PREFIX = "call_"
_SPECIAL_FORMS = ("cast", "try_cast", "extract", "from")
_TYPE_NAMES = {*TYPES_BY_NAME, "byte", "short", "integer", "long", "real", "numeric", "dec"}
_OPERAND_ENDS = {"VAR", "IDENTIFIER", "NUMBER", "STRING", "R_PAREN", "R_BRACKET", "END", "NULL"}
_NUMBER = re.compile(r"(-?[0-9]*(\.[0-9]*)?(e[+-]?[0-9]{1,3})?)(y|s|l|f|d|bd|)")
_SUFFIX_TYPES = {"y": pa.int8(), "s": pa.int16(), "l": BIGINT, "f": FLOAT, "d": DOUBLE}
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": r"\%", "_": r"\_"}
_ESCAPE_SEQUENCE = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[01][0-7]{2}|.)", re.DOTALL)


def normalize_tokens(tokens: list[Token], text: str) -> list[Token]:
    """Rewrite the `tokens` of `text` in place, and return those to parse.

    A number keeps its type suffix, and a string is decoded by Spark's rules. A function name gets
    FUNCTION_PREFIX, so that sqlglot does not rewrite the call or its arguments.
    """
    if "${" in text:
        raise UnsupportedConstructError("variable substitution, ${...}")
    result: list[Token] = []
    for token, next_token in zip(tokens, [*tokens[1:], None], strict=True):
        previous = result[-1] if result else None
        previous_type = previous.token_type.name if previous else ""
        next_type = next_token.token_type.name if next_token else ""
        source, token_type = text[token.start : token.end + 1], token.token_type.name
        if previous and token.start == previous.start:  # sqlglot splits 1L into 1, :: and L
            continue
        if token_type == "NUMBER":
            token.text = source
        elif token_type in ("STRING", "RAW_STRING"):
            token.text = _decode_string(source)
            token.token_type = TokenType.STRING
            if previous and previous_type == "STRING":
                is_doubled_quote = previous.end + 1 == token.start and text[previous.end] == source[0]
                if "RAW_STRING" in token_type or text[previous.start] in "rR":
                    raise UnsupportedConstructError("a raw string beside another string")
                previous.text += source[0] * is_doubled_quote + token.text
                previous.end = token.end
                continue
        elif previous_type in ("ALIAS", "DCOLON"):
            if source.lower() not in _TYPE_NAMES:
                raise UnsupportedConstructError(f"the type {source}")
        elif token_type == "HEX_STRING" and source[0] == "0":
            raise UnsupportedConstructError(source)
        elif token_type == "PLUS" and next_type not in ("NUMBER", "INTERVAL"):
            if previous_type not in _OPERAND_ENDS and not previous_type.startswith("CURRENT_"):
                raise UnsupportedConstructError("unary +")
        elif next_type == "L_PAREN" and _is_function_name(source):
            token.token_type, token.text = TokenType.VAR, FUNCTION_PREFIX + source.lower()
        result.append(token)
    return result


def parse_number(text: str) -> pa.Scalar:
    """Return the value of a numeric literal, in the type that Spark gives it."""
    if match := _NUMBER.fullmatch(text.lower()):
        digits, fraction, exponent, suffix = match.groups()
        value = Decimal(digits)
        data_type = _SUFFIX_TYPES.get(suffix, DOUBLE if exponent and not suffix else None)
        if data_type in (FLOAT, DOUBLE):
            scalar = pa.scalar(digits).cast(data_type)
            if abs(scalar.as_py()) != float("inf"):
                return scalar
        elif suffix != "bd" and not fraction and not exponent:
            for integer_type in [data_type] if data_type else [INT, BIGINT]:
                if -(limit := 1 << integer_type.bit_width - 1) <= value < limit:
                    return pa.scalar(int(value), integer_type)
        scale = -int(value.as_tuple().exponent)
        precision = max(len(value.as_tuple().digits), scale)
        if data_type is None and scale >= 0 and precision <= MAX_PRECISION:
            return pa.scalar(value, pa.decimal128(precision, scale))
    raise UnsupportedConstructError(f"the number {text}")


def _is_function_name(source: str) -> bool:
    return (
        source.isidentifier()
        and not EXPRESSION_KEYWORD.fullmatch(source)
        and source.lower() not in _SPECIAL_FORMS
    )


def _decode_string(source: str) -> str:
    if source[0] in "rR":
        return source[2:-1]

    def decode_escape(match: re.Match[str]) -> str:
        sequence = match[1]
        if len(sequence) == 1:
            return _ESCAPES.get(sequence, sequence)
        code_point = int(sequence, 8) if len(sequence) == 3 else int(sequence[1:], 16)
        if 0xD800 <= code_point < 0xE000 or code_point > 0x10FFFF:
            raise UnsupportedConstructError(f"the escape sequence {match[0]}")
        return chr(code_point)

    return _ESCAPE_SEQUENCE.sub(decode_escape, source[1:-1])
