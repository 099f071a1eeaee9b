"""Seeded tables of edge values, and the expressions that are compared with Spark on them."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import product
from math import inf, nan

import pyarrow as pa

ROW_COUNT = 36
LOCAL_TIMES = [  # around the transitions of America/New_York, and outside the range of its table
    datetime.fromisoformat(text)
    for text in [
        *("2024-03-09 02:30", "2024-03-10 02:30", "2024-03-10 07:00", "2024-11-03 01:30", "2024-11-03 06:30"),
        *("2024-11-02 05:30", "2024-11-04 06:30", "2024-01-31 23:59:59.999999", "1969-12-31 23:59:59.5"),
        *("2050-07-01 03:00", "1850-01-01 00:00"),
    ]
]
DATES = ["2024-02-29", "2024-01-31", "2021-01-03", "2024-12-30", "1969-12-31", "1500-03-01", "2024-03-10"]
WORDS = [
    *(
        "",
        " ",
        "milk",
        "Milk ",
        " C536",
        "a%b",
        "a_b",
        "a\\b",
        "it's",
        "straße",
        "ΟΔΟΣ",
        "İx",
        "奶茶😀",
        "a\nb",
    ),
    *("ab\n", "ab\r\n", "a\rb", "a\x0bb", "\u212a", "a.b", "12", "a-b]"),
]
NUMBER_TEXTS = [
    "1",
    " 7 ",
    "-3",
    "2.5",
    "0",
    "007",
    "1e2",
    "x",
    "9007199254740993",
    "9007199254740992",
    "NaN",
]
COLUMNS = {
    "tiny": (pa.int8(), [0, 1, -1, 7, 127, -128]),
    "small": (pa.int16(), [0, 2, -3, 300, 32767]),
    "i": (pa.int32(), [0, 1, -1, 2, 7, -7, 100, 16777217, 2**31 - 1, -(2**31)]),
    "big": (pa.int64(), [0, 1, -1, 7, 2**53 + 1, 2**53, 2**63 - 1, -(2**63)]),
    "f": (pa.float32(), [0.0, -0.0, 0.1, 2.5, -7.0, 16777216.0, nan, inf]),
    "x": (
        pa.float64(),
        [0.0, -0.0, 0.1, 2.5, -2.5, 2.675, 7.0, 1e-9, 2.0**53, 2.0**63, 1e300, nan, inf, -inf],
    ),
    "price": (pa.decimal128(7, 2), [*map(Decimal, ["0", "0.1", "2.5", "-2.55", "7", "99999.99", "-0.01"])]),
    "wide": (
        pa.decimal128(38, 18),
        [*map(Decimal, ["0", "0.1", "-2.5", "1e-18", "9" * 20, "9007199254740993"])],
    ),
    "huge": (pa.decimal128(38, 0), [*map(Decimal, ["0", "7", "-3", "9" * 38, "9007199254740993"])]),
    "p": (pa.bool_(), [True, False]),
    "q": (pa.bool_(), [True, False]),
    "s": (pa.string(), WORDS),
    "Unit Price": (pa.string(), NUMBER_TEXTS),
    "n": (pa.string(), NUMBER_TEXTS),
    "day_text": (pa.string(), [*DATES, "2024-03-10 02:30:00", "2024-2-30"]),
    "d": (pa.date32(), [*map(date.fromisoformat, DATES)]),
    "ts": (pa.timestamp("us", "UTC"), [value.replace(tzinfo=UTC) for value in LOCAL_TIMES]),
    "ntz": (pa.timestamp("us"), LOCAL_TIMES),
    "items": (pa.list_(pa.string()), [[], ["milk"], ["a", None, "milk"], [None], ["a", "b"]]),
    "amounts": (pa.list_(pa.float64()), [[], [7.0, nan], [-0.0, None], [2.5]]),
    "shop": (
        pa.struct({"City": pa.string(), "size": pa.int32()}),
        [{"City": "milk", "size": 7}, {"City": None, "size": 0}],
    ),
}
NUMERIC_COLUMNS = ["tiny", "small", "i", "big", "f", "x", "price", "wide", "huge"]
NUMERIC_LITERALS = ["0", "2", "-7", "7L", "2Y", "2S", "2.5", ".1", "0.10BD", "1e2", "0.1D", "0.1F", "NULL"]
NUMERIC_LITERALS += ["9007199254740993", "-2147483648", "12345678901234567890"]
NUMERIC_TYPES = ["TINYINT", "SMALLINT", "INT", "LONG", "FLOAT", "DOUBLE", "DECIMAL", "DECIMAL(4, 1)"]
NUMERIC_TYPES += ["DECIMAL(38, 28)", "DECIMAL(38)", "DECIMAL(2, 2)", "BOOLEAN"]
COMPARISONS = ["=", "==", "!=", "<>", "<", "<=", ">", ">=", "<=>", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]


def create_table(seed):
    generator = random.Random(seed)
    columns = {"id": pa.array(range(ROW_COUNT))}
    for name, (data_type, values) in COLUMNS.items():
        column = [*values, None, None, *generator.choices(values, k=ROW_COUNT)][:ROW_COUNT]
        generator.shuffle(column)
        columns[name] = pa.array(column, data_type)
    return pa.record_batch(columns)


def create_cast_texts(seed):
    """Return well-formed texts, and random one-character edits of them."""
    generator = random.Random(seed)
    texts = [
        *("", "+", ".", "1.", "-.5", "+12", "127", "128", "-0", "0.05", "-0.995", "999.95", "1E+3", "1e-400"),
        *("1e999", "0e50", "1d", "1.5F", "0x1F", "inf", "-Infinity", "nan", "-nan", "+NaN", "1,5", "1_0"),
        *("9223372036854775807", "-9223372036854775809", "0" * 45 + "1", "9" * 38, "9" * 39, "0." + "6" * 50),
        *(
            "\t1\n",
            "1\x7f",
            "\xa01",
            "TRUE",
            " y",
            "No",
            "f",
            "on",
            "2024",
            "2024-2",
            "2024-02-29",
            "2023-2-29",
        ),
        *("0000-01-01", "-0001-01-01", "2024-01-05T", "2024-01-05 x", "2024-01-05 7", "2024-01-05T07:08"),
        *("2024-03-10 02:30:00", "2024-11-03 1:30:0.1234567", "2024-01-05 24:00:00", "2024-01-05 07:08:09."),
        *("2024-01-05T07:08:09Z", "2024-01-05 07:08:09.5+05:30", "2024-01-05 07:08:09 UTC", "01/05/2024"),
        *("2024-01-05 07:08:09-0800", "2024-01-05 07:08:09+01", "2024-01-05 07:08:60", "2024-01-05 07:08Z"),
    ]
    for text in generator.choices(texts, k=400):
        index = generator.randint(0, len(text))
        texts.append(
            text[:index] + generator.choice(["", *"0159+-.eT: "]) + text[index + generator.randint(0, 1) :]
        )
    return [*dict.fromkeys(texts), None]


def split_expressions(text):
    return [expression.strip() for line in text.strip().splitlines() for expression in line.split(" ; ")]


def generate_number(generator, depth):
    if depth == 0:
        return generator.choice(NUMERIC_COLUMNS * 3 + NUMERIC_LITERALS + ["n", "'7'"])
    left, right = (generate_number(generator, generator.randrange(depth)) for _ in range(2))
    return generator.choice(
        [
            *(f"({left} {operator} {right})" for operator in ["+", "-", "*", "/", "%", "div"] * 2),
            *(f"{name}({left}, {right})" for name in ["coalesce", "nullif", "greatest", "least"]),
            *(f"{name}({left})" for name in ["abs", "floor", "ceil", "round", "sign", "-"]),
            f"IF({generate_condition(generator, depth - 1)}, {left}, {right})",
            f"try_cast({left} AS {generator.choice(NUMERIC_TYPES[:-1])})",
        ]
    )


def generate_condition(generator, depth):
    first, second, third = (generate_number(generator, generator.randint(0, depth)) for _ in range(3))
    if depth and generator.random() < 0.3:
        left, right = (generate_condition(generator, depth - 1) for _ in range(2))
        return f"({left} {generator.choice(['AND', 'OR', 'AND NOT'])} {right})"
    return generator.choice(
        [
            *(f"{first} {generator.choice(COMPARISONS)} {second}" for _ in range(4)),
            f"{first} {generator.choice(['', 'NOT'])} IN ({second}, {third})",
            f"{first} {generator.choice(['', 'NOT'])} BETWEEN {second} AND {third}",
        ]
    )


def generate_expressions(seed, count):
    generator = random.Random(seed)
    return [
        generator.choice([generate_number, generate_condition])(generator, generator.choice([1, 1, 2]))
        for _ in range(count)
    ]


NUMBER_EXPRESSIONS = [
    *NUMERIC_LITERALS,
    *(f"try_cast({name} AS {type_})" for name, type_ in product([*NUMERIC_COLUMNS[3:], "p"], NUMERIC_TYPES)),
    *(
        f"{function}({name})"
        for function, name in product(["abs", "-", "floor", "round"], ["i", "x", "price"])
    ),
    *split_expressions("""
        tiny + tiny ; big * i ; i % -1 ; big % -1 ; big div -1 ; i div tiny ; x % 2 ; f % f ; f * f ; x / f
        wide * wide ; wide / price ; huge / huge ; huge * huge ; wide % wide ; huge - wide ; price div 0.3
        price * 3 ; price / 3 ; price + i ; wide = huge ; big = x ; i = f ; x > f ; x <=> x ; mod(i, 3)
        round(x, 2) ; round(price, 1) ; round(wide, 3) ; round(huge) ; ceil(x) ; ceiling(wide) ; sign(x)
        isnan(x) ; isnan(f) ; CAST(x AS INT) ; i::tinyint ; CAST(n AS BIGINT) ; 1 + 2 * i % 5 - -3
        int(price) ; bigint(f) ; double(wide) ; float(price) ; decimal(x) ; boolean(i) ; tinyint(p)
        smallint(i)
        string(big) ; string(price) ; string(p) ; n > 2 ; n > 2.0 ; n = `unit price` ; p = 'yes' ; p < q
    """),
]
LOGIC_EXPRESSIONS = split_expressions("""
    p AND q ; p OR q ; NOT p ; !p ; p AND NULL ; NULL OR q ; NULL = NULL ; NULL <=> NULL ; NOT p = q ; TRUE
    p IS TRUE ; p IS NOT FALSE ; p IS UNKNOWN ; s IS NULL ; items IS NOT NULL ; isnull(shop) ; isnotnull(x)
    i > 1 = p ; i = 1 IS NULL ; p OR q AND NOT p ; i IN (1, 7, NULL) ; s NOT IN ('milk', "12") ; NULL IN (1)
    x IN (0, double('NaN')) ; i IN ('7', 1) ; d IN ('2024-02-29')
    i IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12)
    i != 0 AND 7 / i > 1 ; i = 0 OR 7 % i = 0 ; p AND CAST(n AS INT) > 1 ; n RLIKE '^[0-9]$' AND n > 1
    CASE WHEN i = 0 THEN -1 WHEN 7 / i > 1 THEN 2.5 END
    CASE s WHEN 'milk' THEN 1 WHEN NULL THEN 2 ELSE x END
    IF(p, 1 / 0, 2) ; IF(p, d, ts) ; if(q, NULL, NULL) ; coalesce(i, 1 / 0) ; nvl(s, 'a') ; ifnull(i, price)
    nullif(i, 7.0) ; greatest(x, f, 1) ; least(s, n) ; greatest(d, ntz) ; i + int(n) ; int(n) / i
    coalesce(try_cast(n AS INT), raise_error(concat('invalid ', n))) ; p /* a */ AND q -- b
    shop.city ; shop.SIZE + 1 ; shop['City'] ; size(items) ; cardinality(amounts) ; array_size(items)
    array_contains(items, 'milk') ; array_contains(items, s) ; array_contains(amounts, x) ; items[0]
    array_contains(amounts, 7) ; element_at(items, -1) ; element_at(amounts, 2) ; element_at(items, 0)
    size(items) > 1 AND items[1] = 'b' ; items[-1]
""")
STRING_EXPRESSIONS = split_expressions(r"""
    s < 'a' ; s >= n ; s BETWEEN 'a' AND 'n' ; 'it''s' ; "a""b" ; 'a' 'b' ; 'a\tb\'\\\%\_\q\u00e9\101\0\Z'
    r'a\d'
    string(X'c3a9') ; length(s) ; char_length(i) ; lower(s) ; upper(s) ; trim(s) ; ltrim(s) ; rtrim(s)
    substr(s, 2) ; substring(s, 0, 2) ; substr(s, -3, 2) ; substr(s, -2, 5) ; substr(s, -9, 7)
    substr(s, 2, -1)
    substr(s, -2) ; substr(d, 1, 7) ; left(s, 2) ; left(s, -1) ; right(s, 3) ; right(s, 0) ; concat(s, '-', i)
    s || n || 1 ; replace(s, 'a', '$1\\') ; replace(s, 'l') ; replace(s, '', 'x') ; contains(s, '.')
    startswith(s, 'a') ; endswith(s, '') ; s LIKE 'a%' ; s NOT LIKE '%b' ; s LIKE 'a_b' ; s LIKE 'a\_b'
    s LIKE 'a\\\\b' ; s LIKE '___' ; s LIKE '' ; s LIKE 'a.b' ; s LIKE 'a!%%' ESCAPE '!' ; i LIKE '1%'
    s ILIKE 'MILK%' ; s NOT ILIKE '%\u03bf\u03c3' ; s ILIKE 'k' ; s LIKE ANY ('a%', '%k')
    s NOT LIKE ALL ('a%', '%k')
    s NOT LIKE ANY ('a%', '%b') ; s ILIKE ALL ('M%') ; s RLIKE 'b$' ; s RLIKE '^a.b$' ; s REGEXP r'\s'
    s NOT RLIKE r'^\w+$' ; s RLIKE r'\d{2,3}|\.' ; s RLIKE '(?i)^[j-m]' ; s RLIKE '(?i)K|É'
    s RLIKE '^(?:a|mi)+?l*'
    s RLIKE r'[^\w\s]' ; s RLIKE r'\S\W\D' ; s RLIKE r'[\]%-]' ; s RLIKE 'k$|^$' ; regexp_like(s, '(b|k)$')
    s RLIKE '' ; s RLIKE '[Kk]|x' ; s RLIKE r'\r$'
""")
DATE_FIELDS = [
    "year",
    "quarter",
    "month",
    "day",
    "dayofmonth",
    "dayofyear",
    "dayofweek",
    "weekday",
    "weekofyear",
]
INTERVALS = ["1 YEAR", "-1 MONTH", "'2' WEEKS", "'1 day'", "25 HOURS", "90 MINUTE", "'1' SECOND"]
DATE_EXPRESSIONS = [
    *(f"{field}({name})" for field, name in product(DATE_FIELDS, ["d", "ts"])),
    *(f"{field}({name})" for field, name in product(["hour", "minute", "second"], ["ts", "ntz", "day_text"])),
    *(f"extract({field} FROM ts)" for field in ["YEAR", "quarter", "month", "day", "hour", "minute"]),
    *(f"{name} {sign} INTERVAL {size}" for name, sign, size in product(["d", "ts", "ntz"], "+-", INTERVALS)),
    *(
        f"CAST({name} AS {type_})"
        for name, type_ in product(["d", "ts", "ntz"], ["DATE", "TIMESTAMP", "TIMESTAMP_NTZ"])
    ),
    *split_expressions("""
        DATE '2024-02-29' ; TIMESTAMP '2024-11-03 01:30:00' ; TIMESTAMP_NTZ '2024-03-10 02:30'
        d >= '2024-01-31'
        ts > '2024-03-10' ; ts < d ; ntz = ts ; ntz > d ; day_text < d ; day_text >= DATE '2024-01-01'
        string(d)
        year(day_text) ; to_date(day_text) ; to_date(ts) ; to_timestamp(day_text) ; date(ntz) ; timestamp(d)
        d + 1 ; d - tiny ; 7 + d ; date_add(ts, small) ; date_sub(day_text, 30) ; add_months(d, tiny)
        hour(d)
        datediff(d, ts) ; datediff('2024-03-01', day_text) ; INTERVAL 1 DAY + d
        d + INTERVAL 1 DAY - INTERVAL 1 HOUR
        d < current_date - 36500 ; ts < current_timestamp() - INTERVAL 100 YEARS
        current_date() = date(current_timestamp)
    """),
]
