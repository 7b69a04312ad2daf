"""Make sense of what stands around the digits of a column's numbers: signs, currencies, multiples and units."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import polars as pl

from lapwave.tables.cells.units import conversion, is_known, standard_spelling
from lapwave.tables.frames import MOSTLY

_DIGITS = r"[.,]?\d(?:[\d.,' ]*\d)?[.,]?(?:[eE][-+]?\d+)?"
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫₱฿]|USD|EUR|GBP|INR|JPY|CNY|CHF|CAD|AUD"
# A cell with `#` in place of its digits.
_FORM = re.compile(
    rf"(?P<bound>[<>≤≥~≈]=?)? ?[-+(]? ?(?P<before>{_CURRENCY})? ?[-+(]?#\+?"
    rf"(?P<space> )?(?P<word>(?:[^\W\d_]|[%‰°/]){{1,12}}?[23]?)?? ?(?P<after>{_CURRENCY})?[-+)]?"
)
# A column of numbers has a few forms, and one of text has one for each cell.
_MOST_FORMS = 100
MULTIPLES = {
    **dict.fromkeys(("k", "K", "thousand", "千"), 1e3),
    **dict.fromkeys(("m", "M", "MM", "mn", "Mio", "million"), 1e6),
    **dict.fromkeys(("b", "B", "bn", "Bn", "Mrd", "billion"), 1e9),
    "T": 1e12,
    "万": 1e4,
    "亿": 1e8,
}
# These are also kelvins, metres, moles, bytes, teslas and the letters of flats.
_DOUBTFUL_MULTIPLES = {"K", "m", "M", "MM", "b", "B", "T"}
# The kelvins of weather and laboratories. Those of lamps are above 1,000, where thousands would have become millions.
_USUAL_KELVINS = (170, 400)


@dataclass(frozen=True)
class Affixes:
    """A cell's number, in `unit`, is its `digits` times `factors` plus `offsets`. These are null if it holds none."""

    digits: pl.Series
    factors: pl.Series
    offsets: pl.Series
    unit: str
    multiple: float  # what a letter after every number stood for, or 1


@dataclass(frozen=True)
class _Form:
    cells: int
    sign: int
    currency: str
    word: str
    is_spaced: bool
    is_bound: bool
    multiple: float = 1

    @property
    def unit(self) -> str:
        return self.currency + standard_spelling(self.word)


def split_affixes(cells: pl.Series) -> Affixes:
    """Take the digits out of text such as `-$2`, `3.9K`, `5+` or `300 m`. Several units become the commonest."""
    # Normalising would make 102 of 10², and 121 of 12 with a footnote.
    text = cells.str.replace(r"(\d)[⁰¹²³⁴-⁹]", "$1^").str.normalize("NFKC")
    text = text.str.replace_many({"−": "-", "’": "'"}).str.strip_chars()
    digits = text.str.extract(_DIGITS, 0)
    shapes = text.set(digits.is_null(), None).str.replace(_DIGITS, "#").alias("shape")
    counts = shapes.drop_nulls().value_counts().sort("count", "shape", descending=[True, False]).head(_MOST_FORMS)
    forms = {shape: form for shape, number in counts.iter_rows() if (form := _parse_form(shape, number))}
    # `<0.01` among numbers is a limit of detection, but `<=50K` and `>50K` are two categories.
    if 2 * sum(form.cells for form in forms.values() if form.is_bound) >= cells.count():
        forms = {shape: form for shape, form in forms.items() if not form.is_bound}
    if _has_multiples(list(forms.values()), digits):
        forms = {shape: _with_multiple(form) for shape, form in forms.items()}
    unit, conversions = _common_unit(forms, shapes, digits)
    factors = {shape: forms[shape].sign * forms[shape].multiple * factor for shape, (factor, _) in conversions.items()}
    offsets = {shape: offset for shape, (_, offset) in conversions.items()}
    multiples = {form.multiple for form in forms.values()}
    multiple = multiples.pop() if len(multiples) == 1 else 1
    return Affixes(digits, _by_shape(shapes, factors), _by_shape(shapes, offsets), unit, multiple)


def _by_shape(shapes: pl.Series, numbers: dict[str, float]) -> pl.Series:
    return shapes.replace_strict(numbers, default=None, return_dtype=pl.Float64)


def _parse_form(shape: str, cells: int) -> _Form | None:
    if not (match := _FORM.fullmatch(shape)) or ("(" in shape) != (")" in shape) or shape.count("-") > 1:
        return None
    word = match["word"] or ""
    is_spaced = bool(match["space"])
    # Codes run digits and letters together too, so only a short or a known word may touch the number.
    is_like_code = (len(word) > 4 and not is_spaced) or word[-1:].isdigit()
    if is_like_code and not is_known(standard_spelling(word)) and word not in MULTIPLES:
        return None
    sign = -1 if "-" in shape or "(" in shape else 1
    return _Form(cells, sign, match["before"] or match["after"] or "", word, is_spaced, bool(match["bound"]))


def _has_multiples(forms: list[_Form], digits: pl.Series) -> bool:
    """Whether the words after the numbers stand for thousands, millions and so on, and not for units."""
    worded = [form for form in forms if form.word]
    multiples = [form for form in worded if form.word in MULTIPLES]
    words = {form.word for form in multiples}
    if not words or sum(form.cells for form in multiples) < MOSTLY * sum(form.cells for form in worded):
        return False
    if words - _DOUBTFUL_MULTIPLES or any(form.currency for form in multiples):
        return True
    if len({MULTIPLES[word] for word in words}) > 1:
        return True
    # SI sets a unit apart by a space.
    if any(form.is_spaced for form in multiples):
        return False
    sizes = _sizes(digits).drop_nulls()
    if words == {"K"}:
        return not (sizes.is_between(*_USUAL_KELVINS).all() or (sizes >= 1000).all())
    return words == {"M"} or (words == {"B"} and bool((sizes % 1 != 0).any()))


def _sizes(digits: pl.Series) -> pl.Series:
    """The numbers before their decimal mark is known, with either mark taken for it."""
    return digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _with_multiple(form: _Form) -> _Form:
    return replace(form, word="", multiple=MULTIPLES[form.word]) if form.word in MULTIPLES else form


def _common_unit(
    forms: dict[str, _Form], shapes: pl.Series, digits: pl.Series
) -> tuple[str, dict[str, tuple[float, float]]]:
    """The column's unit, and the conversion into it of each shape that has one."""
    plain = {shape: (1.0, 0.0) for shape, form in forms.items() if not form.unit}
    units: Counter[str] = Counter()
    for form in forms.values():
        if form.unit:
            units[form.unit] += form.cells
    if not units:
        return "", plain
    unit = units.most_common(1)[0][0]
    written = {shape: found for shape, form in forms.items() if form.unit and (found := conversion(form.unit, unit))}
    cells = sum(forms[shape].cells for shape in written)
    # A few cells in another currency are strays, but `1st` and `2nd` are no units at all.
    if cells < (MOSTLY if is_known(unit) else 1) * units.total():
        return "", plain
    if unit == "%" and _are_fractions(digits, shapes.is_in(list(plain)), shapes.is_in(list(written))):
        return unit, written | dict.fromkeys(plain, (100.0, 0.0))
    is_money = all(forms[shape].currency and not forms[shape].word for shape in written)
    return (unit, written | plain) if is_money or 2 * cells > digits.count() else ("", plain)


def _are_fractions(digits: pl.Series, is_plain: pl.Series, is_percentage: pl.Series) -> bool:
    """Whether plain cells such as `0.45` stand beside `45%`, as when a spreadsheet formats only some."""
    sizes = _sizes(digits)
    plain = sizes.filter(is_plain).drop_nulls()
    percentages = sizes.filter(is_percentage)
    return (plain <= 1).all() and (plain % 1 != 0).any() and (percentages > 1).sum() > MOSTLY * len(percentages)
