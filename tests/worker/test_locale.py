"""toLocaleString, localeCompare and Intl: right for en-US, and an error for all else."""

import json

import pytest

USD = "style: 'currency', currency: 'USD'"

NUMBERS = [
    ("1234567.8915", "", "1,234,567.892"),
    ("-0.0001", "", "-0"),
    ("1e21", "", "1,000,000,000,000,000,000,000"),
    ("12345678901234567891n", "", "12,345,678,901,234,567,891"),
    ("-Infinity", "", "-∞"),
    ("1.005", "maximumFractionDigits: 2", "1.01"),
    ("2.5", "maximumFractionDigits: 0, roundingMode: 'halfEven'", "2"),
    ("1234", "minimumFractionDigits: 2, useGrouping: false", "1234.00"),
    ("7", "minimumIntegerDigits: 2", "07"),
    ("0.00123456", "maximumSignificantDigits: 3", "0.00123"),
    ("0.285", "style: 'percent'", "29%"),
    ("-1234.5", USD, "-$1,234.50"),
    ("-5", f"{USD}, currencySign: 'accounting'", "($5.00)"),
    ("1234.5", "style: 'currency', currency: 'jpy'", "¥1,235"),
    ("1", "style: 'currency', currency: 'CHF'", "CHF\xa01.00"),
    ("1250", "notation: 'compact'", "1.3K"),
    ("999999", "notation: 'compact', compactDisplay: 'long'", "1 million"),
    ("1", "signDisplay: 'exceptZero'", "+1"),
    ("0.0001", "signDisplay: 'exceptZero'", "0"),
]


@pytest.mark.parametrize(("number", "options", "text"), NUMBERS)
def test_number(run, number, options, text):
    script = f"""
        const options = {{ {options} }};
        return [({number}).toLocaleString("en-US", options), new Intl.NumberFormat("en", options).format({number})];
    """
    assert run(script).value == [text, text]


DATES = [
    ("toLocaleString", "", "1/5/2024, 12:04:05 AM"),
    ("toLocaleDateString", "timeZone: 'UTC'", "1/5/2024"),
    ("toLocaleTimeString", "hour12: false", "00:04:05"),
    ("toLocaleString", "dateStyle: 'full', timeStyle: 'long'", "Friday, January 5, 2024 at 12:04:05 AM UTC"),
    ("toLocaleString", "dateStyle: 'short', timeStyle: 'short'", "1/5/24, 12:04 AM"),
    ("toLocaleDateString", "year: 'numeric', month: 'short', day: 'numeric'", "Jan 5, 2024"),
    ("toLocaleDateString", "year: 'numeric', month: '2-digit', day: '2-digit'", "01/05/2024"),
    ("toLocaleString", "year: 'numeric', month: 'long'", "January 2024"),
    ("toLocaleString", "weekday: 'short', hour: 'numeric'", "Fri 12 AM"),
    ("toLocaleDateString", "hour: 'numeric', minute: 'numeric'", "1/5/2024, 12:04 AM"),
    ("toLocaleString", "minute: '2-digit', second: '2-digit', fractionalSecondDigits: 2", "04:05.06"),
]


@pytest.mark.parametrize(("method", "options", "text"), DATES)
def test_date(run, method, options, text):
    assert run(f"return new Date('2024-01-05T00:04:05.067Z').{method}(undefined, {{ {options} }})").value == text


ORDERS = [
    ("", ["", " a", "_a", "-a", "(a", "$a", "10", "9", "a", "A", "á", "Á", "à", "ab", "b", "Z"]),
    ("", ["cote", "coté", "côte", "côté", "ø", "p", "ss", "ß", "st"]),
    ("", ["😀", "z", "ω", "д", "ё", "ия", "йа", "가", "나", "中"]),
    ("", ["a 中", "b 文"]),
    ("numeric: true", ["v1.9", "v1.10", "v02", "v10", "va"]),
    ("caseFirst: 'upper'", ["A", "a", "B", "b"]),
    ("ignorePunctuation: true", ["ab", "a-c", "ad"]),
]


@pytest.mark.parametrize(("options", "texts"), ORDERS)
def test_order(run, options, texts):
    script = f"""
        const options = {{ {options} }}, texts = {json.dumps(texts[::-1])};
        const compare = (a, b) => a.localeCompare(b, "en", options);
        return [texts.toSorted(compare), texts.toSorted(new Intl.Collator("en", options).compare)];
    """
    assert run(script).value == [texts, texts]


@pytest.mark.parametrize(
    ("sensitivity", "signs"), [("base", [0, 0]), ("accent", [-1, 0]), ("case", [0, -1]), ("variant", [-1, -1])]
)
def test_sensitivity(run, sensitivity, signs):
    script = f"return ['á', 'A'].map((other) => 'a'.localeCompare(other, 'en', {{ sensitivity: '{sensitivity}' }}))"
    assert run(script).value == signs


VALUES = {
    "[1234.5, null, new Date(0)].toLocaleString()": "1,234.5,,1/1/1970, 12:00:00 AM",
    "Float64Array.of(0.5).toLocaleString('en', { style: 'percent' })": "50%",
    "'é'.toLocaleUpperCase() + 'I'.toLocaleLowerCase('en-US')": "Éi",
    "'é'.localeCompare('e\\u0301')": 0,
    "new Date(NaN).toLocaleDateString()": "Invalid Date",
    "new Intl.DateTimeFormat().format()": "11/14/2023",
    "Intl.DateTimeFormat().resolvedOptions().timeZone": "UTC",
    "Intl.NumberFormat().formatToParts(-1.5).map((part) => part.type).join()": "minusSign,integer,decimal,fraction",
}


@pytest.mark.parametrize(("expression", "value"), VALUES.items())
def test_value(run, expression, value):
    assert run(f"return {expression}").value == value


REFUSALS = {
    "(1).toLocaleString('de-DE')": "en-US",
    "1n.toLocaleString(['en-GB', 'en'])": "en-US",
    "[].toLocaleString('fr')": "en-US",
    "new Date().toLocaleDateString('sv')": "en-US",
    "'a'.localeCompare('a', 'sv')": "en-US",
    "'i'.toLocaleUpperCase('tr')": "en-US",
    "(1).toLocaleString('en', { style: 'unit' })": "percent",
    "(1).toLocaleString('en', { roundingIncrement: 5 })": "maximumFractionDigits",
    "(1).toLocaleString('en', { style: 'currency', currency: 'XAF' })": "EUR",
    "new Date().toLocaleString('en', { timeZone: 'Asia/Tokyo' })": "UTC",
    "new Date().toLocaleString('en', { year: 'numeric', day: 'numeric' })": "year month day",
    "'中'.localeCompare('文')": "Latin",
    "'😀'.localeCompare('✅')": "Latin",
    "'ﬁ'.localeCompare('z')": "Latin",
    "new Intl.RelativeTimeFormat()": "NumberFormat",
}


@pytest.mark.parametrize(("script", "offer"), REFUSALS.items())
def test_what_is_not_supported_throws_and_says_what_is(run, script, offer):
    assert offer in run(script).failed.message.partition("Supported: ")[2]
