"""Inputs that lie on a GPU, played by tensors that NumPy cannot read until they are moved."""

import numpy as np
import pytest
import torch

import lapwave as lw
from lapwave.data.splits import split_cases


class Elsewhere(torch.Tensor):
    def cpu(self):
        return self.as_subclass(torch.Tensor)

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return self.cpu().numpy(force=True)

    def __array__(self, *_, **__):
        return self.numpy()


MASKS = [torch.arange(30) % 3 == part for part in range(3)]


@pytest.mark.parametrize("parts", [MASKS, [mask.nonzero()[:, 0] for mask in MASKS]])
@pytest.mark.parametrize("container", [tuple, list])
def test_a_split(parts, container):
    given = container(part.as_subclass(Elsewhere) for part in parts)
    split = split_cases(np.zeros(30), np.ones(30, bool), given, seed=0)
    np.testing.assert_array_equal(split, np.arange(30).reshape(10, 3).T)


def test_features_labels_and_masks_give_the_same_fit():
    graph, x, y = lw.graph.ring(30), torch.randn(30, 3), torch.arange(30) % 2

    def probabilities(x, y, *masks):
        fitted = lw.NodeClassifier(model="gcn", epochs=2).fit(graph, x, y, split=masks)
        return fitted.predict_proba(graph, x)

    moved = [tensor.as_subclass(Elsewhere) for tensor in (x, y, *MASKS)]
    np.testing.assert_array_equal(probabilities(*moved), probabilities(x, y, *MASKS))
