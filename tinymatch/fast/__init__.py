"""The same encoders and LSTM as layers/ and models/, fused and threaded, in plain NumPy.

One trick a file. Read them in this order:

    chunks      lay images out so that every loop is long, and cut a batch to fit the cache
    threads     give each core its own chunks
    buffers     reuse memory
    winograd    a 3×3 convolution with a quarter of the multiplications
    patches     im2col, for the convolutions that Winograd does not suit
    conv        the drop-in convolution
    affine      batch norm and FiLM as one multiplication and one addition
    pool        pool first, so that the rest works on a quarter of the values
    block       a whole Conv-4 block in two sweeps
    first_block batch statistics without looking at the convolution's output
    conv4       the fused Conv-4
    residual    a whole residual block in four sweeps
    residual_inference  several such blocks in one
    resnet      the fused ResNet-12
    lstm        an LSTM whose loop holds only what must wait for the step before
    transformer a vision transformer's inference, in place
    task_network TADAM's generators as batched products
    support_block a Conv-4 block with the support's statistics, and its tangents
    maml        MAML's inner steps and H v, with a task on each core
    swap        `accelerate`, which puts all this into a built model
"""

from tinymatch.fast.buffers import release_buffers
from tinymatch.fast.swap import accelerate, batch
from tinymatch.fast.threads import one_blas_thread

__all__ = ["accelerate", "batch", "one_blas_thread", "release_buffers"]
