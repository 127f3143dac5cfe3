"""TADAM's ablation on FC100: what the scale, co-training and task conditioning are each worth."""

from tinymatch.experiments.table import Row, Table, column_names, on_test_classes
from tinymatch.recipes import Config, preset

SHOTS = 1, 5, 10
VARIANTS = {  # name, then whether it has α, co-training and conditioning, then as published
    "plain": ("Plain prototypes", (False, False, False), (37.8, 53.3, 58.7)),
    "scale": ("+ α", (True, False, False), (38.0, 54.0, 59.8)),
    "cotraining": ("+ α + co-training", (True, True, False), (39.0, 54.7, 60.4)),
    "ten": ("+ α + TEN", (True, False, True), (37.8, 54.0, 58.8)),
    "all": ("+ α + co-training + TEN", (True, True, True), (40.1, 56.1, 61.6)),
}


def table() -> Table:
    tasks = [(5, shot) for shot in SHOTS]
    recipe, measure = preset("fc100", model="tadam"), on_test_classes(tasks)
    return Table(
        "tadam",
        "TADAM's ablation on FC100, at a size that a CPU can afford",
        column_names(tasks),
        tuple(
            Row(key, name, _switched(recipe, *switches), measure, published)
            for key, (name, switches, published) in VARIANTS.items()
        ),
        "2,000 test episodes. Ours is Conv-4 with the default preset (10-way, flips, Muon), "
        "trained 5-shot and tested at every shot. The published rows are ResNet-12, with SGD and a "
        "model for each shot, so compare the steps between rows and not their height.",
    )


def full_table() -> Table:
    """The paper's own recipe: ResNet-12, and a model for each shot. It needs a GPU."""
    return Table(
        "tadam-full",
        "TADAM's ablation on FC100, by the paper's recipe",
        ("5-way",),
        tuple(
            Row(
                f"{key}-{shot}shot",
                f"{name}, {shot}-shot",
                _lengthened(_switched(preset("fc100", recipe), *switches)),
                on_test_classes([(5, shot)]),
                (published[k],),
            )
            for k, (shot, recipe) in enumerate(
                ((1, "paper-1shot"), (5, "paper"), (10, "paper-10shot"))
            )
            for key, (name, switches, published) in VARIANTS.items()
        ),
        "2,000 test episodes. Queries a step are rounded to a multiple of 5, and weights start as "
        "in every other tinymatch model.",
    )


def _switched(config: Config, scaled: bool, cotraining: bool, conditioning: bool) -> Config:
    config = config.replace(cotraining=cotraining, conditioning=conditioning)
    return config if scaled else config.replace(scale=1, learn_scale=False)


def _lengthened(config: Config) -> Config:
    """As in the paper's code, a run without co-training gets twice the steps."""
    if config.model.cotraining:
        return config
    return config.replace(steps=2 * config.run.steps, drop_gap=config.optimiser.drop_gap / 2)
