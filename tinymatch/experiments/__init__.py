"""The tables that `python -m tinymatch.reproduce` makes, one file each. Start with table."""

from tinymatch.experiments import (
    fc100,
    lake,
    miniimagenet,
    omniglot,
    scaling,
    tadam,
    variants,
    words,
)

TABLES = {
    "omniglot": omniglot.table,
    "lake": lake.table,
    "miniimagenet": miniimagenet.table,
    "fc100": fc100.table,
    "scaling": scaling.table,
    "tadam": tadam.table,
    "tadam-paper": tadam.paper_table,
    "words": words.table,
    "variants-cards": variants.cards_table,
    "variants-words": variants.words_table,
    "variants-fc100": variants.fc100_table,
}
