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
WITHOUT = {"scale": "plain", "cotraining": "scale", "ten": "scale", "all": "cotraining"}


def table() -> Table:
    tasks = [(5, shot) for shot in SHOTS]
    recipe = preset("fc100", model="tadam").replace(
        way=5, tasks=2, queries=6, separate=True, steps=800, eval_every=0, test_episodes=1000
    )
    return Table(
        "tadam",
        "TADAM's ablation on FC100, at a size that a CPU can afford",
        column_names(tasks),
        tuple(
            Row(
                key,
                name,
                _lengthened(_switched(recipe, *switches)),
                on_test_classes(tasks),
                published,
                seeds=3,
                against=WITHOUT.get(key, ""),
            )
            for key, (name, switches, published) in VARIANTS.items()
        ),
        "1,000 test episodes. As in the paper, a step has two 5-way 5-shot tasks, co-training has "
        "its own optimiser, and a row without it gets twice the steps. But ours is Conv-4 with "
        "flips, Muon and a learned α, and one model is tested at every shot. The published rows "
        "are ResNet-12, so compare the steps between rows and not their height. A paired "
        "difference has a 95% interval over seeds.",
    )


def paper_table() -> Table:
    """The two rows of the paper's 5-shot column that differ by conditioning alone."""
    tasks = [(5, 5)]
    recipe = preset("fc100", "paper", width=32, steps=5000)
    return Table(
        "tadam-paper",
        "TADAM on FC100, by the paper's recipe",
        column_names(tasks),
        tuple(
            Row(
                key,
                name,
                _switched(recipe, *VARIANTS[key][1]),
                on_test_classes(tasks),
                VARIANTS[key][2][1:2],
                seeds=2,
                against="cotraining" if key == "all" else "",
            )
            for key, name in (("cotraining", "Without conditioning"), ("all", "TADAM"))
        ),
        "2,000 test episodes. Each row is `--preset paper`: a ResNet-12 with α and co-training, "
        "trained by SGD. Ours has half the paper's width (32) and half its steps (5,000). A step "
        "has 30 queries a task and not 32, and weights start as in every other tinymatch model. "
        "A paired difference has a 95% interval over seeds.",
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
