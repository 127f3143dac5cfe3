"""The same convolution blocks as layers/, fused and threaded."""
