"""Every setting of a run, in five small sections. No two sections use the same name."""

import difflib
from collections.abc import Iterator
from dataclasses import Field, asdict, dataclass, field, fields, replace
from typing import Any

from data_tools.preprocessing import KINDS as PREPROCESSINGS
from tinymatch.errors import TinymatchError
from tinymatch.recipes.fields import checked, setting

DATASETS = ("glyphs", "cards", "omniglot", "fc100", "miniimagenet", "folder", "text")
ENCODERS = ("conv4", "resnet12", "vit", "linear", "words")
HEADS = ("matching", "prototypes", "ridge", "relation", "maml")
METRICS = ("cosine", "one_sided_cosine", "euclidean", "squared_euclidean")


@dataclass(frozen=True)
class DataConfig:
    dataset: str = setting(
        "glyphs", "the data set; arrays are given in Python", *DATASETS, "arrays"
    )
    path: str = setting("", "where your copy of the data is")
    size: int = setting(28, "images are resized to this many pixels a side", least=1, below=513)
    preprocessing: str = setting("ink", "how an image becomes an input", *PREPROCESSINGS)
    split: str = setting("usual", "Omniglot's split", "usual", "background")
    split_seed: int = setting(0, "decides which of your own classes are held out")
    rotations: bool = setting(True, "Omniglot: each quarter turn is a class of its own")
    mirrors: bool = setting(False, "Omniglot: each mirror image is a training class of its own")
    window: int = setting(4, "text: words seen on each side of the blank", least=1, below=101)
    augment: bool = setting(True, "apply jitter, flip, shift and crop to training images")
    plain_finish: float = setting(0.0, "the last fraction of the run goes unaugmented", below=1)
    jitter: float = setting(0.0, "size of the random affine distortion", below=1)
    flip: bool = setting(False, "flip half of the images left to right")
    shift: int = setting(0, "largest random shift, in whole pixels")
    crop: int = setting(0, "ResNet-12 trains on random squares of this side; 0 = on whole images")
    word_split: str = setting("hashed", "text: how words are held out", "hashed", "shuffled")


@dataclass(frozen=True)
class ModelConfig:
    encoder: str = setting("conv4", "the network that embeds an item", *ENCODERS)
    width: int = setting(64, "the encoder's filters, or its output width", least=1)
    last_relu: bool = setting(True, "Conv-4 ends with a ReLU, as in the papers")
    head: str = setting("matching", "how the support set is used", *HEADS)
    metric: str = setting("cosine", "how embeddings are compared", *METRICS)
    scale: float = setting(0.0, "α, or its starting value; 0 picks one that suits the metric")
    learn_scale: bool = setting(True, "learn α")
    support_context: bool = setting(False, "FCE's first half: the bi-LSTM over the support set")
    query_context: bool = setting(False, "FCE's second half: the query's attLSTM")
    concatenate: bool = setting(False, "the bi-LSTM joins two half-width directions")
    add_read: bool = setting(False, "the attLSTM's state is h + r")
    read_steps: int = setting(3, "the attLSTM's steps, K")
    conditioning: bool = setting(False, "TADAM's task conditioning")
    gain_penalty: float = setting(0.01, "the penalty on task conditioning's γ0 and β0")
    cotraining: bool = setting(False, "TADAM's auxiliary co-training")
    classifier_scale: float = setting(0.0, "α of co- or pre-training's cosine head; 0 = linear")
    ridge_penalty: float = setting(100.0, "ridge: λ at the start, best near ‖f(x)‖²", least=1e-6)
    relation_width: int = setting(64, "relation: the comparison's hidden units", least=1)
    inner_steps: int = setting(2, "MAML: gradient steps on the support set", least=1)
    inner_rate: float = setting(0.2, "MAML: their rate")
    inner_way: int = setting(5, "MAML: the way that the rate suits; 0 = the same at every way")
    first_order: bool = setting(False, "MAML: drop the second derivatives")
    depth: int = setting(3, "the vision transformer's blocks", least=1, below=101)
    attention_heads: int = setting(4, "its heads, which share the width equally", least=1)
    patch: int = setting(0, "the side of its patches; 0 picks one that gives about 4×4 of them")
    growth: float = setting(1.0, "Conv-4: a block's filters, over the last's", least=1, below=5)


@dataclass(frozen=True)
class EpisodeConfig:
    way: int = setting(5, "classes in a training episode", least=2)
    shot: int = setting(1, "support items a class", least=1)
    queries: int = setting(1, "queries a class", least=1)
    tasks: int = setting(1, "episodes a step", least=1)
    groups: int = setting(0, "draw an episode's classes from this many alphabets; 0 = from all")
    all_pairs: bool = setting(False, "every item is a query against all the others")
    pretrain_steps: int = setting(0, "the first steps are plain classification, with no episodes")
    auxiliary_batch: int = setting(64, "items in a batch of co-training or pre-training", least=2)
    auxiliary_turns: bool = setting(False, "there, each quarter turn is a class of its own")


@dataclass(frozen=True)
class OptimiserConfig:
    algorithm: str = setting("adam", "the update rule", "adam", "sgd", "muon")
    rate: float = setting(5e-3, "the peak learning rate")
    momentum: float = setting(0.9, "SGD's momentum, or Adam's β1", below=1)
    schedule: str = setting("cosine", "how the rate falls", "cosine", "drops", "constant")
    warmup: float = setting(0.05, "the fraction of the run in which the rate climbs", below=1)
    drop_gap: float = setting(0.25, "the fraction of the run between the schedule's three drops")
    weight_decay: float = setting(0.0, "λ of the penalty λ · ½‖W‖² on weight matrices and filters")
    shrink: float = setting(0.0, "decoupled decay: a step takes rate × this fraction off them")
    clip: float = setting(0.0, "largest norm of the gradient; 0 = no clipping")
    clip_each: bool = setting(False, "clip each tensor's gradient by itself")
    separate: bool = setting(False, "co-training has its own optimiser, to decay the encoder alone")


@dataclass(frozen=True)
class RunConfig:
    steps: int = setting(400, "training steps")
    seed: int = setting(0, "decides the first weights and the training episodes")
    init: str = setting("", "a checkpoint to start from")
    eval_every: int = setting(100, "steps between validating and saving; 0 = never")
    val_episodes: int = setting(200, "episodes in each validation", least=1)
    val_way: int = setting(0, "classes in a validation episode; 0 = as in the test")
    test_way: int = setting(5, "classes in a test episode", least=2)
    test_shot: int = setting(1, "support items a class in validation and test", least=1)
    test_episodes: int = setting(2000, "episodes in the final test; 0 = no test")
    backend: str = setting("numpy", "the array library", "numpy", "cupy")
    engine: str = setting(
        "auto", "auto is fast, or fused on CuPy", "auto", "fast", "fused", "reference"
    )
    tf32: bool = setting(False, "on a recent GPU, training's products keep 10 of 23 bits")


@dataclass(frozen=True)
class Config:
    """Read a setting as `config.episode.way`, and change it with `config.replace(way=20)`."""

    data: DataConfig = field(default_factory=DataConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    episode: EpisodeConfig = field(default_factory=EpisodeConfig)
    optimiser: OptimiserConfig = field(default_factory=OptimiserConfig)
    run: RunConfig = field(default_factory=RunConfig)

    def replace(self, **changes: Any) -> "Config":
        """A copy with these settings changed. A name may be bare or `section.name`."""
        known = {f"{section}.{declared.name}": declared for section, declared in self.declared()}
        config = self
        for given, value in changes.items():
            name = full_name(given)
            section, _, bare = name.partition(".")
            changed = replace(getattr(config, section), **{bare: checked(known[name], value)})
            config = replace(config, **{section: changed})
        return config

    def declared(self) -> Iterator[tuple[str, Field[Any]]]:
        """Each setting's section and declaration."""
        for section in fields(self):
            for declared in fields(getattr(self, section.name)):
                yield section.name, declared

    def flat(self) -> dict[str, Any]:
        """{"section.name": value}. `Config().replace(**flat)` is the way back."""
        return {
            f"{section}.{name}": value
            for section, values in asdict(self).items()
            for name, value in values.items()
        }


_FULL_NAMES = {name.partition(".")[2]: name for name in Config().flat()}


def full_name(given: str) -> str:
    """A setting's name as `section.name`, whether or not its section was given."""
    bare = given.rpartition(".")[2]
    if bare in _FULL_NAMES and given in (bare, _FULL_NAMES[bare]):
        return _FULL_NAMES[bare]
    close = difflib.get_close_matches(bare, _FULL_NAMES, n=1)
    hint = f"Did you mean {_FULL_NAMES[close[0]]}?" if close else "--help lists them."
    raise TinymatchError(f"There is no setting {given!r}. {hint}")
