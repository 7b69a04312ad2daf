"""The units that people write beside numbers, and how one converts into another."""

from collections.abc import Iterator

from scipy import constants as si

_CLOCK = {"ms": si.milli, "s sec second": 1, "min minute": si.minute, "h hr hour": si.hour}
# For each dimension, the spellings of a unit and its size. A spelling may have several dimensions, as `m` has.
_SPELLINGS: dict[str, dict[str, float]] = {
    "length": {
        "nm": si.nano,
        "μm um": si.micro,
        "mm": si.milli,
        "cm": si.centi,
        "m metre meter 米": 1,
        "km kilometre kilometer 公里 千米": si.kilo,
        "in inch inches": si.inch,
        "ft foot feet": si.foot,
        "yd yard": si.yard,
        "mi mile": si.mile,
    },
    "area": {"cm2": 1e-4, "m2 sqm": 1, "ha": si.hectare, "km2": 1e6, "ft2 sqft": si.foot**2, "acre": si.acre},
    "volume": {"ml": 1e-6, "cl": 1e-5, "dl": 1e-4, "l L litre liter": si.liter, "m3": 1},
    "mass": {
        "μg ug mcg": 1e-9,
        "mg": 1e-6,
        "g gram 克": si.gram,
        "kg kilogram 公斤 千克": 1,
        "t tonne": si.metric_ton,
        "oz": si.ounce,
        "lb": si.pound,
    },
    # Beside hours `m` is minutes, but beside years it could be months.
    "clock": _CLOCK | {"m": si.minute},
    "time": _CLOCK | {"d day": si.day, "wk week": si.week, "mo month": si.Julian_year / 12, "yr year": si.Julian_year},
    "speed": {"m/s": 1, "km/h kmh kph": si.kmh, "mph": si.mph, "kn knot": si.knot},
    "power": {"mW": si.milli, "W": 1, "kW": si.kilo, "MW": si.mega, "GW": si.giga},
    "energy": {"J": 1, "kJ": si.kilo, "Wh": si.hour, "kWh": si.kilo * si.hour, "MWh": si.mega * si.hour},
    "voltage": {"mV": si.milli, "V": 1, "kV": si.kilo},
    "frequency": {"Hz": 1, "kHz": si.kilo, "MHz": si.mega, "GHz": si.giga},
    "pressure": {"Pa": 1, "hPa mbar": si.hecto, "kPa": si.kilo, "MPa": si.mega, "bar": si.bar, "psi": si.psi},
    "concentration": {"pM": si.pico, "nM": si.nano, "μM uM": si.micro, "mM": si.milli},
    "data": {"B byte": 1, "kB": si.kilo, "MB": si.mega, "GB": si.giga, "TB": si.tera}
    | {"KiB": si.kibi, "MiB": si.mebi, "GiB": si.gibi},
    "share": {"% percent": 0.01, "‰": 0.001, "ppm": 1e-6},
    "temperature": {"K": 1, "°C": 1, "°F": si.degree_Fahrenheit},
    # No rate of exchange is fixed, so each currency is a dimension.
    "dollars": {"$ US$ USD": 1},
    "euros": {"€ EUR": 1},
    "pounds": {"£ GBP": 1},
    "rupees": {"₹ INR": 1},
    "yen or yuan": {"¥ 元 円": 1},
}
_SIZES = {
    dimension: {spelling: size for spellings, size in units.items() for spelling in spellings.split()}
    for dimension, units in _SPELLINGS.items()
}
_KNOWN = {spelling for sizes in _SIZES.values() for spelling in sizes}
_BY_LOWER_CASE = {spelling.lower(): spelling for spelling in sorted(_KNOWN) if len(spelling) > 1}
del _BY_LOWER_CASE["mw"]  # Only its case tells a milliwatt from a megawatt.
# In kelvins.
_ZEROS = {"°C": si.zero_Celsius, "°F": si.zero_Celsius - 32 * si.degree_Fahrenheit}


def standard_spelling(unit: str) -> str:
    """A known unit in its usual case, and any unit without its plural.

    >>> standard_spelling("KG"), standard_spelling("miles"), standard_spelling("ms"), standard_spelling("rooms")
    ('kg', 'mile', 'ms', 'room')
    """
    singular = unit[:-1] if len(unit) > 2 and unit[-1] in "sS" and unit[-2] != "/" else unit
    if unit in _KNOWN:
        return unit
    return _BY_LOWER_CASE.get(unit.lower()) or _BY_LOWER_CASE.get(singular.lower(), singular)


def is_known(unit: str) -> bool:
    return unit in _KNOWN


def conversion(source: str, target: str) -> tuple[float, float] | None:
    """The factor and the offset that turn a number in `source` into one in `target`, or None if there are none.

    >>> conversion("km", "m"), conversion("h", "m"), conversion("$", "€")
    ((1000.0, 0.0), (60.0, 0.0), None)
    >>> conversion(standard_spelling("mw"), "MW"), conversion("MW", "mW")
    ((1.0, 0.0), (1000000000.0, 0.0))
    """
    # In an unusual case, `mw` is whichever of its two meanings stands beside it.
    if source == target or (source.lower() == target.lower() and not {source, target} <= _KNOWN):
        return 1.0, 0.0
    for sizes in _SIZES.values():
        if source in sizes and target in sizes:
            return sizes[source] / sizes[target], (_ZEROS.get(source, 0) - _ZEROS.get(target, 0)) / sizes[target]
    return None


def relatives(unit: str) -> Iterator[tuple[str, float]]:
    """The units of the same dimension, each with how many of it make one `unit`."""
    for sizes in _SIZES.values():
        if unit in sizes:
            yield from ((other, sizes[unit] / size) for other, size in sizes.items())
