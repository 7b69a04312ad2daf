"""The XML under GraphML and GEXF."""

from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

from lapwave.errors import InputError

# XML Schema's spellings of a boolean.
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Keys:
    """The declared attributes of nodes, or of edges."""

    declared: dict[str, tuple[str, str | None]] = field(default_factory=dict)  # the name and type of each key
    defaults: dict[str, Any] = field(default_factory=dict)

    def declare(self, key: str, name: str | None, kind: str | None, default: str | None) -> None:
        self.declared[key] = name or key, kind
        if default:
            self.defaults[name or key] = typed(default, kind)

    def read(self, key: str, text: str | None) -> tuple[str, Any]:
        """An attribute's name and value. A key that was not declared is its own name."""
        name, kind = self.declared.get(key, (key, None))
        return name, typed(text, kind)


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
