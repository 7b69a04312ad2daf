"""Networks that pass messages to neighbours. All take the options of `Network`."""

from typing import Any

from torch import nn

from lapwave.errors import InputError
from lapwave.models.network import Network
from lapwave.nn import GATConv, GATv2Conv, GCNConv, GINConv, GINEConv, SAGEConv
from lapwave.nn.sage import Aggregator
from lapwave.sparse.replay import replayable


@replayable
class GCN(Network):
    """The graph convolutional network of Kipf and Welling (2017).

    >>> import torch, lapwave as lw
    >>> GCN(4, hidden=16, out_features=2, layers=3)(torch.ones(3, 4), lw.Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 2])
    """

    def __init__(
        self,
        in_features: int,
        hidden: int,
        out_features: int,
        layers: int = 2,
        dropout: float = 0.5,
        *,
        bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(
            lambda i, o, _: GCNConv(i, o, bias), in_features, hidden, out_features, layers, dropout, **options
        )


@replayable
class SAGE(Network):
    """GraphSAGE (Hamilton et al. 2017). With `normalize`, hidden rows have length 1; logits never do."""

    def __init__(
        self,
        in_features: int,
        hidden: int,
        out_features: int,
        layers: int = 2,
        dropout: float = 0.5,
        *,
        aggregator: Aggregator = "mean",
        normalize: bool = False,
        **options: Any,
    ) -> None:
        def conv(inputs: int, outputs: int, is_output: bool) -> nn.Module:
            return SAGEConv(inputs, outputs, aggregator, normalize=normalize and not is_output)

        super().__init__(conv, in_features, hidden, out_features, layers, dropout, **options)


@replayable
class GAT(Network):
    """The graph attention network (Veličković et al. 2018), or with `v2` that of Brody et al. (2022).

    `hidden` is the width after the `heads` are joined. The output layer averages `output_heads`. The paper
    has `activation="elu"`, and all four dropout rates at 0.6.
    """

    def __init__(
        self,
        in_features: int,
        hidden: int,
        out_features: int,
        layers: int = 2,
        dropout: float = 0.5,
        *,
        heads: int = 4,
        output_heads: int = 1,
        attention_dropout: float = 0.0,
        message_dropout: float = 0.0,
        v2: bool = False,
        **options: Any,
    ) -> None:
        if heads < 1 or hidden % heads:
            raise InputError(f"`hidden` is the width of all heads together, so {heads} heads must divide {hidden}.")

        def conv(inputs: int, outputs: int, is_output: bool) -> nn.Module:
            return (GATv2Conv if v2 else GATConv)(
                inputs,
                outputs if is_output else outputs // heads,
                output_heads if is_output else heads,
                concat=not is_output,
                attention_dropout=attention_dropout,
                message_dropout=message_dropout,
            )

        super().__init__(conv, in_features, hidden, out_features, layers, dropout, **options)


@replayable
class GIN(Network):
    """The graph isomorphism network (Xu et al. 2019), giving logits for each node."""

    def __init__(
        self,
        in_features: int,
        hidden: int,
        out_features: int,
        layers: int = 2,
        dropout: float = 0.5,
        *,
        learn_epsilon: bool = False,
        batch_norm: bool = True,
        **options: Any,
    ) -> None:
        def conv(inputs: int, outputs: int, _: bool) -> nn.Module:
            return GINConv(inputs, outputs, hidden, learn_epsilon=learn_epsilon, batch_norm=batch_norm)

        super().__init__(conv, in_features, hidden, out_features, layers, dropout, **options)


class GINE(Network):
    """The `GIN` with edge features (Hu et al. 2020), of the width `edge_features`. Call it as `net(x, graph, e)`."""

    def __init__(
        self,
        in_features: int,
        hidden: int,
        out_features: int,
        layers: int = 2,
        dropout: float = 0.5,
        *,
        edge_features: int = 1,
        batch_norm: bool = True,
        **options: Any,
    ) -> None:
        def conv(inputs: int, outputs: int, _: bool) -> nn.Module:
            return GINEConv(inputs, outputs, hidden, edge_features=edge_features, batch_norm=batch_norm)

        super().__init__(conv, in_features, hidden, out_features, layers, dropout, **options)
