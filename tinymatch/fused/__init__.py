"""A GPU's engine: short CUDA kernels for what is bound by memory. Products stay with cuBLAS.

Each .cu file has a .py file of the same name that launches it. Read them in this order:

    common       what every kernel may rely on, and must keep to
    pool         max-pooling: the simplest pair of passes
    conv         im2col, and a backward pass that collects where the textbook scatters
    update       Adam, SGD and clipping
    images       gather, flip, shift and warp
    lstm         all of a step but its product
    norm         batch norm, FiLM, the skip and the activation; and how threads share a sum
    launch       compiling, and passing arguments safely
    encoders     Conv-4 and ResNet-12 from those pieces
    swap         `fuse`, which puts all this into a built model
    replay       a whole pass as one launch, and when that is safe
    products     the matrix products of such a pass
    comparisons  each piece beside the textbook's
    self_check   what must pass on a device before the kernels are used
"""

from tinymatch.fused.images import can_load, load_images
from tinymatch.fused.replay import Replay
from tinymatch.fused.self_check import is_trusted
from tinymatch.fused.swap import fuse

__all__ = ["Replay", "can_load", "fuse", "is_trusted", "load_images"]
