from . import graphs as graphs
from . import links as links
from . import nodes as nodes
