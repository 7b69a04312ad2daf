"""What a PyG user would write in place of `lapwave train --model gcn`: the same network, split sizes and stopping.

Run as `python -m benchmarks.pyg_script EDGES NODES PREDICTIONS`.
"""

import copy
import json
import math
import sys

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor, to_undirected


def fit(edges: Tensor, x: Tensor, y: Tensor, hidden: int = 64) -> tuple[Tensor, float]:
    """Each node's probabilities, and the test accuracy."""
    torch.manual_seed(0)
    matrix = to_torch_csr_tensor(*gcn_norm(to_undirected(edges), num_nodes=len(x)), len(x))
    matrix = torch.sparse_csr_tensor(matrix.crow_indices().int(), matrix.col_indices().int(), matrix.values())
    x = (x - x.mean(0)) / x.std(0)
    train, validation, test = torch.randperm(len(x)).tensor_split([len(x) * 3 // 5, len(x) * 4 // 5])
    convs = torch.nn.ModuleList(
        GCNConv(*pair, normalize=False) for pair in [(x.shape[1], hidden), (hidden, int(y.max()) + 1)]
    )
    optimizer = torch.optim.Adam(convs.parameters(), 0.01, weight_decay=1 / len(train), fused=True)

    def logits(training: bool) -> Tensor:
        h = convs[0](functional.dropout(x, 0.3, training), matrix).relu_()
        return convs[1](functional.dropout(h, 0.5, training), matrix)

    lowest, best_epoch, best = math.inf, 0, convs.state_dict()
    for epoch in range(300):
        optimizer.zero_grad()
        functional.cross_entropy(logits(True)[train], y[train]).backward()
        optimizer.step()
        with torch.no_grad():
            loss = functional.cross_entropy(logits(False)[validation], y[validation]).item()
        if loss < lowest:
            lowest, best_epoch, best = loss, epoch, copy.deepcopy(convs.state_dict())
        if epoch - best_epoch >= 30:
            break
    convs.load_state_dict(best)
    with torch.no_grad():
        probabilities = logits(False).softmax(1)
    return probabilities, (probabilities.argmax(1) == y)[test].float().mean().item()


def main(edges_file: str, nodes_file: str, out: str) -> None:
    nodes, edges = pd.read_csv(nodes_file, index_col="id"), pd.read_csv(edges_file)
    labels, classes = pd.factorize(nodes.pop("label"))
    index = torch.stack([torch.from_numpy(nodes.index.get_indexer(edges[end])) for end in ("source", "target")])
    probabilities, accuracy = fit(index, torch.tensor(nodes.to_numpy("float32")), torch.from_numpy(labels))
    pd.DataFrame(probabilities.numpy(), nodes.index, classes).to_csv(out)
    print(json.dumps({"test": accuracy}))


if __name__ == "__main__":
    main(*sys.argv[1:])
