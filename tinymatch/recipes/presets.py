"""Named recipes: settings that are known to work together."""

from typing import Any

from tinymatch.errors import TinymatchError
from tinymatch.recipes.config import Config, full_name

Settings = dict[str, Any]

# fmt: off
MODELS: dict[str, Settings] = {
    "matching": dict(head="matching", metric="cosine", conditioning=False, cotraining=False),
    "prototypical": dict(
        head="prototypes", metric="squared_euclidean", conditioning=False, cotraining=False,
        all_pairs=False,
    ),
    "tadam": dict(
        head="prototypes", metric="euclidean", conditioning=True, cotraining=True, all_pairs=False,
    ),
    **{
        name: dict(head=name, conditioning=False, cotraining=False, all_pairs=False)
        for name in ("ridge", "relation", "maml")
    },
}
FCE: Settings = dict(support_context=True, query_context=True, all_pairs=False)
# The paper's authors normalised the support alone, so the query's length does α's work.
PAPER_MATCHING: Settings = MODELS["matching"] | dict(
    metric="one_sided_cosine", scale=1, learn_scale=False,
)

_CHARACTERS: Settings = dict(way=60, jitter=0.15)
_OMNIGLOT: Settings = _CHARACTERS | dict(steps=1250, eval_every=250, val_way=20, val_episodes=100)
_SHORT: Settings = _CHARACTERS | dict(
    mirrors=True, last_relu=False, way=128, all_pairs=True, algorithm="muon", shrink=0.05,
    plain_finish=0.1, steps=4500, eval_every=500, val_way=20, val_episodes=1000,
)
_BEST: Settings = _SHORT | dict(
    preprocessing="symbol", size=32, width=48, growth=2, groups=16, rate=0.01, shrink=0.1,
    steps=8000, eval_every=1000,
)
_PHOTOGRAPHS: Settings = dict(
    head="prototypes", way=10, shot=5, queries=5, flip=True, algorithm="muon", shrink=0.05,
    test_shot=5, steps=2000, eval_every=500, preprocessing="colour",
)
_CLASSIFYING: Settings = _PHOTOGRAPHS | dict(  # no episodes, however long it is run
    pretrain_steps=10**9, auxiliary_batch=128, rate=0.01, shrink=0.1, eval_every=1000,
    val_episodes=1000,
)
_TADAM_PAPER: Settings = MODELS["tadam"] | dict(
    encoder="resnet12", scale=7.5, learn_scale=False, way=5, algorithm="sgd", rate=0.1,
    schedule="drops", warmup=0, weight_decay=5e-4, clip=1, clip_each=True, separate=True,
    eval_every=1000, val_episodes=500, preprocessing="colour",
)
_FOLDER: Settings = dict(way=5, tasks=8, rate=2e-3, steps=500, eval_every=50)


def _tadam_paper(**settings: Any) -> dict[str, Settings]:
    """The paper's 5 × 12, 2 × 32 and 1 × 64 queries a step, rounded to a multiple of 5."""
    recipe = _TADAM_PAPER | settings
    return {
        "paper": recipe | dict(shot=5, test_shot=5, tasks=2, queries=6),
        "paper-1shot": recipe | dict(shot=1, test_shot=1, tasks=5, queries=2),
        "paper-10shot": recipe | dict(shot=10, test_shot=10, tasks=1, queries=13),
    }


PRESETS: dict[str, dict[str, Settings]] = {
    "glyphs": {"default": _CHARACTERS | dict(steps=400, eval_every=100)},
    "cards": {
        "default": dict(encoder="linear", width=32, tasks=32, steps=600, rate=1e-2, clip=1),
    },
    "omniglot": {
        "default": _OMNIGLOT,
        "paper-matching": _OMNIGLOT | PAPER_MATCHING,
        "short": _SHORT,
        "best": _BEST,
        "lake": _BEST | dict(split="background", width=32, groups=8, steps=4000, test_way=20),
        "bundled": dict(  # the weights that tinymatch ships
            split="background", preprocessing="symbol", mirrors=True, jitter=0.15,
            last_relu=False, way=128, groups=8, all_pairs=True, steps=3900, eval_every=300,
            algorithm="muon", shrink=0.05, val_way=20, val_episodes=500, test_way=20,
        ),
    },
    "fc100": {
        "default": _PHOTOGRAPHS | dict(size=32),
        "best": _CLASSIFYING | dict(
            size=32, width=48, growth=2, last_relu=False, shift=2, auxiliary_turns=True, steps=6000,
        ),
        **_tadam_paper(size=32, steps=10_000, drop_gap=2500 / 10_000),
    },
    "miniimagenet": {
        "default": _PHOTOGRAPHS | dict(size=84),
        "paper-matching": PAPER_MATCHING | dict(  # at 48×48, FCE has 9 million weights and not 72
            preprocessing="colour", size=48, flip=True, shift=3, way=20, queries=4, rate=3e-3,
            steps=2000, eval_every=500, val_episodes=500,
        ),
        "best": _CLASSIFYING | dict(
            size=48, crop=32, encoder="resnet12", width=24, classifier_scale=15, steps=5000,
        ),
        **_tadam_paper(size=84, steps=30_000, drop_gap=2500 / 30_000),
    },
    "folder": {
        "default": _FOLDER | dict(preprocessing="colour", size=32, shift=2),
        "grey": _FOLDER | dict(preprocessing="grey", size=32, shift=2),
        "drawings": _FOLDER | dict(preprocessing="symbol", jitter=0.15),
    },
    "text": {
        "default": dict(
            encoder="words", width=128, way=256, steps=3000, eval_every=500, val_episodes=1000,
        ),
    },
    "arrays": {"default": {}},
}

# What a model changes in a data set's default recipe. MAML's steps are far dearer than the others'.
_MAML: Settings = dict(
    way=5, queries=3, tasks=4, width=32, last_relu=False, algorithm="muon", rate=0.01, shrink=0.05,
    val_way=5, val_episodes=100,
)
_LEARNED_HEAD: Settings = dict(last_relu=False, algorithm="muon", shrink=0.05)
TUNED: dict[tuple[str, str | None], Settings] = {
    ("glyphs", "maml"): _MAML | dict(steps=200, test_episodes=500),
    ("omniglot", "maml"): _MAML | dict(
        way=20, queries=1, tasks=2, width=24, growth=2, inner_rate=0.05, rate=0.005, steps=5000,
        eval_every=1000, val_way=20,
    ),
    ("omniglot", "relation"): _LEARNED_HEAD,
    ("omniglot", "ridge"): _LEARNED_HEAD,
}
# fmt: on


def preset(
    dataset: str = "glyphs",
    name: str = "default",
    *,
    model: str | None = None,
    fce: bool = False,
    **settings: Any,
) -> Config:
    """A data set's named recipe, then a `model`'s switches, then FCE's, then your `settings`."""
    config = Config().replace(dataset=dataset)
    if name not in PRESETS[dataset]:
        names = ", ".join(PRESETS[dataset])
        raise TinymatchError(f"{dataset} has no preset {name!r}. It has: {names}.")
    recipe = PRESETS[dataset][name] | (TUNED.get((dataset, model), {}) if name == "default" else {})
    plain = config.replace(**recipe)
    config = with_model(plain, model, fce).replace(**settings)
    newly_conditioned = config.model.conditioning and not plain.model.conditioning
    if newly_conditioned and "episode.tasks" not in map(full_name, settings):
        # With one task in a batch, batch norm removes most of what c̄ could say about that task.
        return config.replace(tasks=max(2, config.episode.tasks))
    return config


def with_model(config: Config, model: str | None, fce: bool) -> Config:
    """Throw the switches that `--model` and `--fce` stand for."""
    if model is not None and model not in MODELS:
        raise TinymatchError(f"model must be one of {', '.join(MODELS)}, not {model!r}.")
    return config.replace(**(MODELS[model] if model else {}) | (FCE if fce else {}))
