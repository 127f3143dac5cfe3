"""What the notebooks import beside the library: the exercises' markers, and drawing chores."""

import warnings

# Pooch, which finds the data cache, imports a tqdm that asks for widgets which we never show.
warnings.filterwarnings("ignore", "IProgress not found")
