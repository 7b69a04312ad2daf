"""The XML under GraphML and GEXF."""

from xml.etree.ElementTree import Element, ParseError, fromstring

from lapwave.errors import InputError

# XML Schema's spellings of a boolean.
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def parse_xml(text: str) -> Element:
    """The root, with no namespace on any tag: writers name many, for the same elements."""
    if "<!ENTITY" in text:
        raise InputError("it declares XML entities, which are not expanded; export it without a DOCTYPE")
    try:
        root = fromstring(text.lstrip())
    except ParseError as error:
        raise InputError(str(error)) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def typed(text: str | None, kind: str | None) -> str | bool | None:
    """One spelling for each boolean. Any other cell is left to the rules for tables, whatever its declared type."""
    return _TRUTHS.get(text.strip().lower(), text) if text and kind == "boolean" else text
