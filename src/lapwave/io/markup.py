"""Graphs that are stored as marked-up text: GraphML, GEXF and GML."""

import io
import re
from typing import Any
from xml.etree.ElementTree import ParseError

from lapwave.errors import InputError

EXTENSIONS = (".graphml", ".gexf", ".gml")


def read_markup(text: str, kind: str) -> Any:
    """The NetworkX graph in the text of a file with the extension `kind`, with its repeated edges."""
    import networkx as nx  # Slow to import, and needed for these formats alone.

    if "<!ENTITY" in text:
        raise InputError("it declares XML entities, which are not expanded; export it without a DOCTYPE")
    try:
        if kind == ".graphml":
            return nx.parse_graphml(text.lstrip(), force_multigraph=True)
        if kind == ".gexf":
            # NetworkX knows neither namespace that Gephi has written for version 1.3, which it can read as 1.2.
            text = re.sub(r"http://(www\.)?gexf\.net/1\.3", "http://www.gexf.net/1.2draft", text)
            return nx.read_gexf(io.StringIO(text.lstrip()))
        # Without this flag, NetworkX refuses a repeated edge, which many published files have.
        return nx.parse_gml(re.sub(r"\bgraph\s*\[", r"\g<0> multigraph 1 ", text, count=1), label="id")
    except (nx.NetworkXError, ParseError, RuntimeError) as error:
        raise InputError(str(error)) from None
