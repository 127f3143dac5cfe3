"""The JSON of `reproduce photographs`, as Markdown and as a picture."""

from typing import Any

from matplotlib.figure import Figure

TITLE = "DINOv2-small on FC100's test classes"
TRUST = (  # a row's name, its key, the factor, and its format
    ("Strangers: AUROC of the familiarity", "auroc", 1, ".3f"),
    ("`--reject`: strangers turned away", "strangers_turned_away", 100, ".1f"),
    ("`--reject`: true members turned away", "members_turned_away", 100, ".1f"),
    ("`--reject`: the share of them that it states", "members_turned_away_stated", 100, ".1f"),
    ("`--estimate`: mean distance from the truth", "estimate_error", 100, ".1f"),
    ("`--estimate`: mean excess over the truth", "estimate_bias", 100, "+.1f"),
    ("`--estimate`: its 95% interval holds the truth", "estimate_covers", 100, ".1f"),
)


def markdown(results: dict[str, Any]) -> str:
    tasks = results["tasks"]
    grid = [["In percent, but for AUROC", *map(_name, tasks)], ["---"] + ["--:"] * len(tasks)]
    by_head = {head: [task["heads"][head] for task in tasks] for head in tasks[0]["heads"]}
    for head, cells in by_head.items():
        name = f"Accuracy, {head}" + " (the default)" * (head == results["default_head"])
        grid.append([name, *(f"{100 * c['accuracy']:.1f} ± {100 * c['ci95']:.1f}" for c in cells)])
    for head, cells in by_head.items():
        grid.append([f"Calibration error, {head}", *(f"{100 * c['ece']:.1f}" for c in cells)])
    for name, key, factor, form in TRUST:
        grid.append([name, *(format(factor * t[key], form) if key in t else "" for t in tasks)])

    method = (
        f"Each column is {results['episodes']} support sets from the first {results['images']} "
        "images of each test class, enlarged from 32×32. All the other images are queries, and "
        "those of classes outside the support set are its strangers. A ± is a 95% interval over "
        "support sets, and leaves out the choice of those images. Calibration error is ECE. The "
        "rows for strangers and `--estimate` use the default head. Heads, temperatures and "
        "thresholds were chosen on validation classes. The encoder has seen things of these "
        "kinds, so these figures cannot be compared with the few-shot papers'."
    )
    quick = ["A quick check: the figures mean nothing.", ""] * results["table"].endswith("quick")
    return "\n".join([*quick, *(f"| {' | '.join(line)} |" for line in grid), "", method, ""])


def plot_results(results: dict[str, Any]) -> Figure:
    """Each head's accuracy, beside the probability that it gave its answers."""
    tasks, figure = results["tasks"], Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for k, head in enumerate(tasks[0]["heads"]):
        accuracy, ci95, probability = (
            [100 * task["heads"][head][key] for task in tasks]
            for key in ("accuracy", "ci95", "mean_probability")
        )
        places = [place + 0.15 * (k - 1) for place in range(len(tasks))]
        axes.errorbar(places, accuracy, ci95, fmt=f"oC{k}", label=head)
        axes.plot(places, probability, f"xC{k}")
    axes.plot([], [], "xk", label="mean probability given")
    axes.set_xticks(range(len(tasks)), list(map(_name, tasks)))
    axes.set(title=TITLE, ylabel="accuracy (%)")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def _name(task: dict[str, Any]) -> str:
    return f"{task['way']}-way {task['shot']}-shot"
