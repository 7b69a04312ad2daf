"""Graphs that are stored as marked-up text. Each reader gives `Records`, and leaves the cells as they were typed."""

from lapwave.io.graph_files.markup.gexf import read_gexf
from lapwave.io.graph_files.markup.gml import read_gml
from lapwave.io.graph_files.markup.graphml import read_graphml
from lapwave.io.graph_files.markup.node_link import read_node_link
from lapwave.io.graph_files.markup.pajek import read_pajek

READERS = {
    "GraphML": read_graphml,
    "GEXF": read_gexf,
    "GML": read_gml,
    "Pajek": read_pajek,
    "node-link JSON": read_node_link,
}
