"""What a setting means when a stored config does not name it. Today's defaults may differ."""

from typing import Any

from tinymatch.recipes.config import Config

# Never change a value here. A new setting is added with the value that does what was done before.
# fmt: off
VERSION_1: dict[str, Any] = dict(
    # data
    dataset="glyphs", path="", size=28, preprocessing="ink", split="usual", split_seed=0,
    rotations=True, mirrors=False, window=4, augment=True, plain_finish=0.0, jitter=0.0, flip=False,
    shift=0, word_split="shuffled", crop=0,
    # model
    encoder="conv4", width=64, last_relu=True, head="matching", metric="cosine", scale=0.0,
    learn_scale=True, support_context=False, query_context=False, concatenate=False, add_read=False,
    read_steps=3, conditioning=False, gain_penalty=0.01, cotraining=False, ridge_penalty=100.0,
    relation_width=64, inner_steps=2, inner_rate=0.2, first_order=False, depth=3, attention_heads=4,
    patch=0, growth=1.0, inner_way=0, classifier_scale=0.0,
    # episode
    way=5, shot=1, queries=1, tasks=1, groups=0, all_pairs=False, pretrain_steps=0,
    auxiliary_batch=64, auxiliary_turns=False,
    # optimiser
    algorithm="adam", rate=0.005, momentum=0.9, schedule="cosine", warmup=0.05, drop_gap=0.25,
    weight_decay=0.0, shrink=0.0, clip=0.0, clip_each=False, separate=False,
    # run
    steps=400, seed=0, init="", eval_every=100, val_episodes=200, val_way=0, test_way=5,
    test_shot=1, test_episodes=2000, backend="numpy", engine="auto", tf32=False,
)
# fmt: on


def stored_config(settings: dict[str, Any]) -> Config:
    """The config of a checkpoint or a table, from the settings that it names."""
    return Config().replace(**VERSION_1).replace(**settings)


def changed_settings(config: Config) -> dict[str, Any]:
    """The fewest settings that give this config back, leaving out where it is computed."""
    usual, settings = stored_config({}).flat(), config.replace(path="", backend="numpy").flat()
    return {name: value for name, value in settings.items() if value != usual[name]}
