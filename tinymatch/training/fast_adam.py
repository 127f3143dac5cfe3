"""Adam, a slab at a time.

The textbook's update makes a dozen temporaries, each as long as all the weights. A slab's stay in
the cache, and the slabs are shared among the cores. Every number comes out the same.
"""

from tinymatch.fast.chunks import slabs
from tinymatch.fast.threads import parallel
from tinymatch.training.optimisers import Adam


class FastAdam(Adam):
    def step(self, rate: float) -> None:
        self.hold()
        self.updates += 1

        def update(slab: slice) -> None:
            self.values[slab] -= rate * self.direction_of(slab)
            self.grads[slab] = 0

        parts = slabs(len(self.values), 6 * self.values.itemsize)
        parallel(update, parts, numbers=len(self.values))
