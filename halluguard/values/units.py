"""Units of measure and currencies, as people write them.

A table rather than pint, which is slow to start and reads "in", "a" and "at" as units.
"""

import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Unit:
    """`value * factor + offset` is the amount in the base unit of `dimension`."""

    name: str
    dimension: str
    factor: float = 1.0
    offset: float = 0.0


DAY = 86_400.0
YEAR = 365.25 * DAY

# dimension -> (factor, spellings). A spelling also matches its plural, in any case unless it is one letter.
_TABLE: dict[str, list[tuple[float, str]]] = {
    "time": [
        (1e-3, "millisecond|ms|msec"),
        (1, "second|sec|s"),
        (60, "minute|min"),
        (3600, "hour|hr|h"),
        (DAY, "day|night"),
        (7 * DAY, "week|wk"),
        (14 * DAY, "fortnight"),
        (YEAR / 12, "month|mo"),
        (YEAR, "year|yr|annum"),
        (10 * YEAR, "decade"),
        (100 * YEAR, "century|centuries"),
    ],
    "length": [
        (1e-9, "nanometre|nanometer|nm"),
        (1e-3, "millimetre|millimeter|mm"),
        (1e-2, "centimetre|centimeter|cm"),
        (1, "metre|meter|m"),
        (1e3, "kilometre|kilometer|km"),
        (0.0254, "inch|inches"),
        (0.3048, "foot|feet|ft"),
        (0.9144, "yard|yd"),
        (1609.344, "mile|mi"),
    ],
    "area": [
        (1, "square metre|square meter|sq m|sqm|m²|m2"),
        (1e6, "square kilometre|square kilometer|sq km|km²|km2"),
        (0.092903, "square foot|square feet|sq ft|sq. ft|sqft|ft²"),
        (2_589_988, "square mile|sq mi"),
        (4046.856, "acre"),
        (1e4, "hectare|ha"),
    ],
    "mass": [
        (1e-6, "microgram|mcg|µg|μg|ug"),
        (1e-3, "milligram|mg"),
        (1, "gram|gramme|g"),
        (1e3, "kilogram|kilo|kg"),
        (1e6, "tonne|ton|metric ton"),
        (28.3495, "ounce|oz"),
        (453.592, "pound|lb"),
    ],
    "volume": [
        (1e-3, "millilitre|milliliter|ml|cc"),
        (1e-2, "centilitre|centiliter|cl"),
        (1, "litre|liter|l|L"),
        (0.00492892, "teaspoon|tsp"),
        (0.01478676, "tablespoon|tbsp"),
        (0.0295735, "fluid ounce|fl oz|fl. oz"),
        (0.236588, "cup"),
        (0.473176, "pint"),
        (0.946352, "quart|qt"),
        (3.785408, "gallon|gal"),
    ],
    "speed": [
        (1, "km/h|kph|kmh|kilometres per hour|kilometers per hour|km per hour"),
        (1.609344, "mph|miles per hour|miles an hour"),
        (1.852, "knot"),
    ],
    "data": [
        (1, "byte"),
        (1e3, "kilobyte|kb|kib"),
        (1e6, "megabyte|mb|mib"),
        (1e9, "gigabyte|gb|gib"),
        (1e12, "terabyte|tb|tib"),
    ],
    "bandwidth": [(1e3, "kbps|kbit/s"), (1e6, "mbps|mbit/s|megabit"), (1e9, "gbps|gbit/s|gigabit")],
    "power": [(1, "watt|W|w"), (1e3, "kilowatt|kw"), (1e6, "megawatt|mw"), (1e9, "gigawatt|gw")],
    "energy": [
        (1, "watt hour|wh"),
        (1e3, "kilowatt hour|kwh"),
        (1e6, "megawatt hour|mwh"),
        (1e9, "gigawatt hour|gwh"),
    ],
    "food energy": [(1, "calorie|kilocalorie|kcal|cal")],
    "voltage": [(1, "volt|V|v"), (1e3, "kilovolt|kv")],
    "current": [(1, "ampere|amp"), (1e-3, "milliamp")],
    "charge": [(1, "mah|milliamp hour"), (1e3, "amp hour|ah")],
    "frequency": [(1, "hertz|hz"), (1e3, "kilohertz|khz"), (1e6, "megahertz|mhz"), (1e9, "gigahertz|ghz")],
    "pressure": [(6.89476, "psi"), (1, "kilopascal|kpa"), (0.133322, "mmhg|mm hg")],
    "loudness": [(1, "decibel|db")],
    "dose": [(1, "iu|international unit")],
    "percent": [(1, "%|percent|per cent|pct|percentage point|percent point"), (0.01, "basis point")],
}
_CURRENCIES = {
    "USD": "$|us$|dollar|us dollar|u.s. dollar|buck",
    "EUR": "€|euro",
    "GBP": "£|pounds sterling|british pound",
    "JPY": "¥|yen",
    "INR": "₹|rs|rupee",
    "CNY": "yuan|rmb",
    "CAD": "c$|ca$|canadian dollar",
    "AUD": "a$|au$|australian dollar",
    "CHF": "franc|swiss franc",
    "KRW": "₩",
    "RUB": "₽|rouble|ruble",
    "MXN": "peso",
    "BRL": "r$",
    "NZD": "nz$",
    "HKD": "hk$",
    "SGD": "s$",
} | {code: code for code in ("SEK", "NOK", "DKK", "PLN", "ZAR", "AED", "BTC")}

CELSIUS = Unit("°C", "temperature")
FAHRENHEIT = Unit("°F", "temperature", 5 / 9, -160 / 9)
DEGREE = Unit("degree", "temperature")


def _spellings() -> dict[str, Unit]:
    rows = [
        (Unit(names.split("|")[0], dimension, factor), names)
        for dimension, units in _TABLE.items()
        for factor, names in units
    ]
    rows += [(Unit(code, code), f"{code.lower()}|{names.lower()}") for code, names in _CURRENCIES.items()]
    rows += [(Unit("cent", "USD", 0.01), "cent|¢"), (Unit("penny", "GBP", 0.01), "pence|p")]
    for unit, scale in ((CELSIUS, "celsius"), (CELSIUS, "centigrade"), (FAHRENHEIT, "fahrenheit")):
        signs = ("°", "° ", "º", "degree ", "degrees ", "deg ")
        names = [sign + name for sign in signs for name in (scale, scale[0])]
        rows.append((unit, "|".join([*names, scale, scale[0].upper()])))
    rows.append((DEGREE, "degree|°|º"))
    table = {name: unit for unit, names in rows for name in names.split("|")}
    return {name + "s": unit for name, unit in table.items() if len(name) > 1 and name != "ha"} | table


UNITS = _spellings()
_FIRST_WORDS = {re.split(r"[ /.]", name)[0] for name in UNITS}
_WORD = re.compile(r"[%$€£¥₹¢]|[°º]?[^\W\d_]{1,20}(?:(?<=m)2\b)?|[°º]")
_NEXT_WORD = re.compile(r"(?:\.? |[-/])[^\W\d_]{1,20}")
_CURRENCY_FIELD = re.compile(r"""currency(?:[ _]?code)?["']?: ?["']?([^\s"',;]+)""", re.I)
# The case of these tells milli from mega, and bits from bytes.
_CASED = {
    "mW": Unit("milliwatt", "power", 1e-3),
    "mWh": Unit("milliwatt hour", "energy", 1e-3),
    **{f"{prefix}b": Unit(f"{prefix}bit", "data", factor / 8) for prefix, factor in (("M", 1e6), ("G", 1e9))},
}

# Spellings that one text uses for one thing and another for another.
_DOLLARS = {"USD", "CAD", "AUD", "NZD", "HKD", "SGD", "MXN"}


def is_currency(unit: Unit | None) -> bool:
    return unit is not None and unit.dimension in _CURRENCIES


def unit_named(name: str) -> Unit | None:
    return _CASED.get(name) or UNITS.get(name if len(name) == 1 else name.lower().replace("-", " "))


def named_currency(text: str) -> str:
    """The code of the one currency that a record names in a field of its own, or ""."""
    units = {unit_named(name) for name in _CURRENCY_FIELD.findall(text)} if "urrency" in text else set()
    return unit.name if len(units) == 1 and (unit := units.pop()) and is_currency(unit) else ""


def unit_at(text: str, position: int) -> tuple[Unit, int] | None:
    """The longest unit that starts at `position`, and where it ends."""
    word = _WORD.match(text, position)
    if not word or (word[0] not in _FIRST_WORDS and word[0].lower() not in _FIRST_WORDS):
        return None
    ends = [word.end()]
    while len(ends) < 3 and (word := _NEXT_WORD.match(text, ends[-1])):
        ends.append(word.end())
    for end in reversed(ends):
        if unit := unit_named(text[position:end]):
            return unit, end
    return None


def interchangeable(one: Unit, other: Unit) -> bool:
    """Whether two names can mean one unit: "degrees" and °F, "pounds" and £, "$" and CAD."""
    names = {one.name, other.name}
    return (
        one == other
        or names in ({"pound", "GBP"}, {"ounce", "fluid ounce"}, {"JPY", "CNY"})
        or ("degree" in names and one.dimension == other.dimension)
        or ("USD" in names and names <= _DOLLARS)
    )
