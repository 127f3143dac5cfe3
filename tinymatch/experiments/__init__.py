"""The tables that `python -m tinymatch.reproduce` makes, one file each. Start with table."""

from tinymatch.experiments import lake, omniglot, scaling, tadam, words

TABLES = {
    "omniglot": omniglot.table,
    "lake": lake.table,
    "scaling": scaling.table,
    "tadam": tadam.table,
    "words": words.table,
}
