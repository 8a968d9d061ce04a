"""The parts of torch-geometric that the package uses, imported without its deprecation notices.

torch-geometric 2.8 calls `torch.jit.script` on import, and `typing._eval_type` for each kind of
layer. Both are deprecated on Python 3.14, and neither is a call that this package can change.
"""

import warnings

warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"torch_geometric\.inspector")
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", r"`torch\.jit\.script`", FutureWarning)
    from torch_geometric.nn import SAGEConv
    from torch_geometric.utils import add_self_loops, softmax

__all__ = ["SAGEConv", "add_self_loops", "softmax"]
