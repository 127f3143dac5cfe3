"""Lay out photographs for `predict` to try: python examples/photographs.py

They are the samples that come with scikit-image and Matplotlib, whose documentation credits each.
"""

from pathlib import Path

from matplotlib import cbook
from PIL import Image
from skimage import data

left, right, _ = data.stereo_motorcycle()
admiral = Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
PICTURES = {
    "support/cat": Image.fromarray(data.chelsea()),
    "support/coffee": Image.fromarray(data.coffee()),
    "support/motorcycle": Image.fromarray(left),
    "support/person": Image.fromarray(data.astronaut()),
    "support/rocket": Image.fromarray(data.rocket()),
    # Another person, part of the motorcycle from another angle, and none of these.
    "queries/admiral": admiral,
    "queries/wheel": Image.fromarray(right[200:, 440:]),
    "queries/bricks": Image.fromarray(data.brick()),
}

for name, picture in PICTURES.items():
    file = Path("photos", f"{name}.png")
    file.parent.mkdir(parents=True, exist_ok=True)
    picture.save(file)
print("Wrote photos/support and photos/queries")
