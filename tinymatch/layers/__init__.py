"""One idea a file: each equation, with its derivative beneath it. Start with base and linear."""

from tinymatch.layers.activations import relu, sigmoid, swish, tanh
from tinymatch.layers.attention import attend, keep_nearest, one_hot
from tinymatch.layers.attlstm import AttLSTM, read
from tinymatch.layers.base import Backward, Buffer, Layer, Parameter, constant, in_mode
from tinymatch.layers.batchnorm import BatchNorm
from tinymatch.layers.bilstm import BiLSTM
from tinymatch.layers.conv import Conv, im2col
from tinymatch.layers.cosine_classifier import CosineClassifier
from tinymatch.layers.dropout import Dropout
from tinymatch.layers.embedding import Embedding, PositionSum
from tinymatch.layers.film import Film
from tinymatch.layers.gelu import gelu
from tinymatch.layers.layernorm import LayerNorm
from tinymatch.layers.layerscale import LayerScale
from tinymatch.layers.linear import Linear
from tinymatch.layers.loss import attention_loss
from tinymatch.layers.lstm import LSTM, LSTMCell, lstm_gates
from tinymatch.layers.patch_embedding import PatchEmbedding, cut_patches
from tinymatch.layers.pool import global_average_pool, max_pool
from tinymatch.layers.prototypes import class_means
from tinymatch.layers.reshape import flatten
from tinymatch.layers.scale import Scale
from tinymatch.layers.self_attention import SelfAttention, scaled_attention
from tinymatch.layers.sequential import Chain, Sequential
from tinymatch.layers.similarity import (
    cosine,
    dot,
    euclidean,
    normalise,
    one_sided_cosine,
    squared_euclidean,
)
from tinymatch.layers.softmax import logsumexp, softmax
from tinymatch.layers.solve import solve
from tinymatch.layers.support_norm import SupportNorm
from tinymatch.layers.token_linear import TokenLinear

__all__ = [
    "LSTM", "AttLSTM", "Backward", "BatchNorm", "BiLSTM", "Buffer", "Chain", "Conv",
    "CosineClassifier", "Dropout", "Embedding", "Film", "LSTMCell", "Layer", "LayerNorm",
    "LayerScale", "Linear", "Parameter", "PatchEmbedding", "PositionSum", "Scale", "SelfAttention",
    "Sequential", "SupportNorm", "TokenLinear", "attend", "attention_loss", "class_means",
    "constant", "cosine", "cut_patches", "dot", "euclidean", "flatten", "gelu",
    "global_average_pool", "im2col", "in_mode", "keep_nearest", "logsumexp", "lstm_gates",
    "max_pool", "normalise", "one_hot", "one_sided_cosine", "read", "relu", "scaled_attention",
    "sigmoid", "softmax", "solve", "squared_euclidean", "swish", "tanh",
]  # fmt: skip
