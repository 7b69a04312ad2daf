from . import columns as columns
from . import forecasts as forecasts
from . import graphs as graphs
from . import links as links
from . import nodes as nodes
from . import tables as tables
