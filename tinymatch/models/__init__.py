"""Encoders, heads, and the models that join them. Start with model, then few_shot."""

from tinymatch.models.conv4 import Conv4
from tinymatch.models.few_shot import FewShotModel
from tinymatch.models.heads import Head, Matching, Prototypes
from tinymatch.models.maml import Maml
from tinymatch.models.model import Model
from tinymatch.models.objectives import all_pairs_loss, classification_loss
from tinymatch.models.relation import Relation
from tinymatch.models.resnet import ResNet12
from tinymatch.models.ridge import Ridge
from tinymatch.models.task import Task
from tinymatch.models.task_network import TaskNetwork, task_embedding
from tinymatch.models.transformer import TransformerBlock, VisionTransformer
from tinymatch.models.words import WordEncoder

__all__ = [
    "Conv4", "FewShotModel", "Head", "Maml", "Matching", "Model", "Prototypes", "Relation",
    "ResNet12", "Ridge", "Task", "TaskNetwork", "TransformerBlock", "VisionTransformer",
    "WordEncoder", "all_pairs_loss", "classification_loss", "task_embedding",
]  # fmt: skip
