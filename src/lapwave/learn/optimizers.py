"""torch's optimisers, without the import of its compiler, which takes longer than training on a small graph."""

import torch

from lapwave.kernels.torch_internals import never_compiled


@never_compiled
class Adam(torch.optim.Adam):
    pass


@never_compiled
class AdamW(torch.optim.AdamW):
    pass


@never_compiled
class LBFGS(torch.optim.LBFGS):
    pass
