# %% [markdown]
r"""
# 6. Episodic training

We have an encoder, an attention rule and all their gradients. What should we train them *on*? An
ordinary classifier practises telling its training classes apart. But ours will never meet those
classes again. It will be handed a few examples of new ones, and asked to match. So we make it
practise exactly that, one small episode after another.

**After this lesson you will be able to**

- state the training objective, and split data so that a test measures it;
- write the episode sampler, the optimiser and the training loop;
- put an honest interval on an accuracy;
- test a piece of folk wisdom with a fair experiment.
"""

# %% tags=["settings"]
DATASET = "glyphs"  # or "omniglot"
DATA_PATH = None  # a folder with your copy of Omniglot; None downloads it
BACKEND = "numpy"  # or "cupy", for a GPU

# %%
# %matplotlib inline
import numpy as np

import tinymatch
from course.drawing import panels
from course.markers import episodic_training as mark
from data_tools import Episode, load_episode
from tinymatch import backend, layers
from tinymatch.engines import on_engine
from tinymatch.plots import plot_episode
from tinymatch.training import Adam, embed_items

rng = np.random.default_rng(0)
xp = backend.load(BACKEND)  # NumPy, or CuPy
config = tinymatch.Config().replace(dataset=DATASET, path=DATA_PATH, backend=BACKEND)
data = tinymatch.load_dataset(config)

# %% [markdown]
r"""
## The objective

Write $\theta$ for all the model's parameters. An episode is made by two random draws. First draw a
set $\mathcal{C}$ of $N$ classes. Then, from those classes, draw a support set $S$ and a separate
set $Q$ of queries. We want the $\theta$ that makes lesson 3's loss small *on average over
episodes*. With $\mathbb{E}$ for the average over a random draw, that is

$$J(\theta) = \mathbb{E}_{\mathcal{C}} \ \mathbb{E}_{S, Q \sim \mathcal{C}}
\Big[ \frac{1}{\lvert Q \rvert} \sum_{(x, y) \in Q} -\log P_\theta(y \mid x, S) \Big].$$

Here $\sim$ means "drawn from", $\lvert Q \rvert$ is the number of queries, $x$ is a query image and
$y$ is its true label. The support set is an *input* to the model, just like $x$. The labels are
dealt afresh for each episode, so there is no profit in remembering that some character is
"class 3". The only way to lower $J$ is to get better at comparing.

There are far too many episodes to average over. But the gradient of an average is the average of
the gradients, so one random episode's gradient is right on average. We follow that, and draw a new
episode for each step. This is **stochastic gradient descent**.

## Split the classes, not the images

A model may learn its training data by heart, so we judge it on data that was kept from it, or
**held out**. In ordinary machine learning, that means some *images* of each class. Here the claim
is about new classes, so we must hold out whole *classes*. There are three **splits**:

- **training** classes, which the gradients come from;
- **validation** classes, for every choice we make: how long to train, which model is better;
- **test** classes, for the final figure. A choice made by looking at them would flatter it.
"""

# %%
splits = {"training": data.train, "validation": data.val, "test": data.test}
for name, split in splits.items():
    print(f"{name:<12}{split}")
names = [name for split in splits.values() for name in split.names]
assert len(names) == len(set(names))  # no class is in two splits

# %% [markdown]
r"""
## Drawing an episode

A split is a table of `items` with a class number for each. We draw *positions* in that table, and
fetch the images afterwards. Two details matter. A class's support items and queries come from one
draw without replacement, so that no query can find its own twin in the support set. And both sets
are shuffled, so that an item's position says nothing about its label.

The library's `Episode` is a plain record of `support`, `support_labels`, `query`, `query_labels`
and `way`. Its arrays have an axis in front, so that it can hold several tasks. Ours holds one.
"""


# %%
def draw_episode(split, way, shot, queries):
    classes = rng.choice(len(split.names), way, replace=False)
    members = [np.flatnonzero(split.labels == c) for c in classes]
    chosen = np.stack([rng.choice(m, shot + queries, replace=False) for m in members])

    def shuffled(positions):  # (way, count) -> positions and labels, each (1 task, way · count)
        order = rng.permutation(positions.size)
        labels = np.repeat(np.arange(way), positions.shape[1])
        return positions.ravel()[order][None], labels[order][None]

    return Episode(*shuffled(chosen[:, :shot]), *shuffled(chosen[:, shot:]), way)


drawn = draw_episode(data.train, way=4, shot=2, queries=2)
assert not set(drawn.support[0]) & set(drawn.query[0])
plot_episode(load_episode(data.train.items, drawn))  # the picture sorts the support set by class

# %% [markdown]
r"""
## One episode, forward and backward

Support images and queries go through the *same* encoder, as one batch. The batch is then cut in
two, and the rest is lesson 3. On the way back, the two halves' gradients are joined again, so the
encoder learns from both.
"""


# %%
def episode_loss(encoder, scale, episode):
    items = episode.support.shape[1]
    images = xp.concatenate([episode.support[0], episode.query[0]])
    correct = episode.query_labels[0][:, None] == episode.support_labels[0]

    embedded, encoder_backward = encoder(images, training=True)  # lessons 4 and 5
    cosine, cosine_backward = layers.cosine(embedded[items:], embedded[:items])  # lesson 3
    scores, scale_backward = scale(cosine)
    loss, loss_backward = layers.attention_loss(scores, correct)

    def backward():
        dquery, dsupport = cosine_backward(scale_backward(loss_backward()))
        encoder_backward(xp.concatenate([dsupport, dquery]))  # adds to every parameter's .grad

    return loss, backward


encoder, scale = tinymatch.Conv4(1, rng, width=32), layers.Scale(20)  # 32 filters a layer; α = 20
# The library's model is made of the same two objects, so training them trains it.
model = tinymatch.FewShotModel(encoder, tinymatch.Matching(scale=scale)).to(xp)
parameters = list(model.parameters().values())
table = xp.asarray(data.train.items)

episode, gradients = load_episode(table, drawn, xp), []
for _, backward in episode_loss(encoder, scale, episode), model.loss(episode):
    backward()
    gradients.append(np.concatenate([backend.to_host(p.grad).ravel() for p in parameters]))
    model.zero_grad()
assert np.allclose(*gradients, atol=1e-3 * np.abs(gradients[0]).max())
print(f"All {len(gradients[0]):,} gradients equal those of the library's model.loss.")

# %% [markdown]
r"""
## The optimiser

An **optimiser** is the rule that turns gradients into steps. Plain gradient descent has two
troubles here. One episode's gradient is noisy, and some parameters get far larger gradients than
others, so that no one learning rate suits them all. **Adam** (Kingma and Ba, 2015) deals with both.
For each parameter it keeps a running average $m$ of the gradient, which smooths the noise, and
another, $v$, of its square, which measures its usual size:

$$m \leftarrow 0.9 m + 0.1 \ \mathrm{d}\theta, \qquad
v \leftarrow 0.999 v + 0.001 \ (\mathrm{d}\theta)^2.$$

Both start at zero, so at first they are too small. The newest gradient has a share of 0.1 in $m$,
the one before it $0.1 \cdot 0.9$, and so on. After $t$ steps, these shares add up to only
$0.1 (1 + 0.9 + \dots + 0.9^{t-1}) = 1 - 0.9^t$. Dividing by that puts it right, and likewise for
$v$:

$$\hat{m} = \frac{m}{1 - 0.9^t}, \qquad \hat{v} = \frac{v}{1 - 0.999^t}, \qquad
\theta \leftarrow \theta - \eta \frac{\hat{m}}{\sqrt{\hat{v}} + 10^{-8}}.$$

If a parameter's gradient holds steady at $g$, then $\hat{m} = g$ and
$\sqrt{\hat{v}} = \lvert g \rvert$. So it moves by about $\eta$ a step, however small $g$ is. If the
gradient keeps changing sign, $\hat{m}$ is small and the parameter moves less.
"""


# %%
class OurAdam:
    def __init__(self, parameters):
        self.parameters, self.t = parameters, 0
        self.m, self.v = dict.fromkeys(parameters, 0), dict.fromkeys(parameters, 0)

    def step(self, rate):
        self.t += 1
        for p in self.parameters:
            self.m[p] = 0.9 * self.m[p] + 0.1 * p.grad
            self.v[p] = 0.999 * self.v[p] + 0.001 * p.grad**2
            m_hat, v_hat = self.m[p] / (1 - 0.9**self.t), self.v[p] / (1 - 0.999**self.t)
            p.value -= rate * m_hat / (v_hat**0.5 + 1e-8)
            p.grad.fill(0)  # backward passes add, so clear the slate for the next one


ours, theirs = tinymatch.Parameter(np.ones(3)), tinymatch.Parameter(np.ones(3))
for p, optimiser in (ours, OurAdam([ours])), (theirs, Adam([theirs])):
    for _ in range(10):
        p.grad += p.value * [0.01, 1, 100]  # three gradients of very different sizes
        optimiser.step(0.05)
print("Ours:", ours.value.round(4), " The library's:", theirs.value.round(4))
assert np.allclose(ours.value, theirs.value) and np.ptp(ours.value) < 1e-4

# %% [markdown]
r"""
The three numbers moved alike, although their gradients were ten thousand times apart. (Lesson 1's
encoder was trained with Muon, a newer optimiser that evens out a whole layer's step across its
directions. It stands beside Adam in `training/optimisers.py`.)

## The loop

Two preparations. For speed we use `on_engine`, which gives a twin of the encoder that shares its
parameters, and computes the same thing with tuned code (lesson 12). And we keep the untrained
embeddings of the validation drawings, to compare with later. To be fair to them, we first let batch
norm's running statistics catch up (lesson 5), with forward passes that change no weight.
"""


# %%
def next_episode():
    return load_episode(table, draw_episode(data.train, way=30, shot=1, queries=1), xp)


def unit_embeddings(split):  # of all its items, in evaluation mode, and scaled to length 1
    return layers.normalise(backend.to_host(embed_items(fast_encoder, split.items)))[0]


fast_encoder = on_engine(encoder)
for _ in range(60):
    fast_encoder(next_episode().support[0], training=True)
untrained = unit_embeddings(data.val)

plain, quick = (backend.to_host(twin.infer(episode.query[0])) for twin in (encoder, fast_encoder))
assert np.allclose(plain, quick, atol=1e-3)

# %% [markdown]
r"""
Now the loop itself: draw, forward, backward, step. We let the learning rate fall to zero along half
a cosine wave, so that the early steps travel and the late ones settle.
"""

# %%
optimiser, steps, losses = OurAdam(parameters), 200, []
for step in range(steps):
    loss, backward = episode_loss(fast_encoder, scale, next_episode())
    backward()
    optimiser.step(rate=0.005 * (1 + float(np.cos(np.pi * step / steps))) / 2)
    losses.append(float(backend.to_host(loss)))

axes = panels(width=6)
axes.plot(losses, linewidth=1, label="each episode")
axes.axhline(np.log(30), color="grey", linestyle=":", label="guessing among 30: log 30")
axes.set(xlabel="step", ylabel="loss", ylim=(0, 4))
axes.legend(loc="center right")
assert np.mean(losses[-20:]) < np.mean(losses[:5]) / 2

# %% [markdown]
r"""
The curve is ragged because each step sets a different exam. Even so, it falls by more than half.

## What did it learn?

Let us look at the embeddings of *validation* characters, before and after. They have 32 dimensions,
so to draw them we keep the two directions along which they vary most, their *principal components*.
Each dot is a drawing, and each colour a character. Since a flat picture must lose something, we
also count up the cosines themselves.
"""

# %%
trained = unit_embeddings(data.val)
stages = {"before": untrained, "after": trained}
shown = np.isin(data.val.labels, np.arange(6) * 16)
colours = np.unique(data.val.labels[shown], return_inverse=True)[1]

for axes, (name, unit) in zip(panels(2, width=4, height=3.2), stages.items(), strict=True):
    centred = unit[shown] - unit[shown].mean(axis=0)
    directions = np.linalg.svd(centred, full_matrices=False).Vh[:2]
    axes.scatter(*(centred @ directions.T).T, c=[f"C{c}" for c in colours], s=18)
    axes.set(title=name, xticks=[], yticks=[])

# In a 2-way episode, the first support item has one query of its own class and one stranger.
pairs = data.val.draw(rng, way=2, shot=1, queries=1, tasks=3000)
same = pairs.query_labels == pairs.support_labels[:, :1]
ordered = {}
for axes, (name, unit) in zip(panels(2, width=4, height=2.4), stages.items(), strict=True):
    cosine = (unit[pairs.query] * unit[pairs.support[:, :1]]).sum(axis=2)
    bins = np.linspace(0, 1, 60)
    axes.hist(cosine[~same], bins, alpha=0.6, color="grey", label="different characters")
    axes.hist(cosine[same], bins, alpha=0.6, color="C3", label="same character")
    axes.set(title=name, xlabel="cosine of a pair of drawings", yticks=[])
    ordered[name] = np.mean(cosine[same] > cosine[~same])
    print(f"{name}: its own kind is nearer than a stranger for {ordered[name]:.0%} of drawings")
axes.legend(loc="upper left")
assert ordered["after"] > 0.93 and ordered["after"] > ordered["before"] + 0.1

# %% [markdown]
r"""
Before training, all drawings look much alike to the encoder, and the two heaps of cosines lie on
top of each other. Afterwards, each character's drawings are gathered together and strangers have
been pushed away, although training never saw these characters. Clusters that overlap in the flat
picture may still lie apart in the other 30 dimensions.

## How sure is an accuracy?

Score $E$ episodes, with accuracies $A_1, \dots, A_E$. Their mean is our estimate. Say that the
$A_e$ have standard deviation $s$, and are **independent**: the luck of one tells us nothing about
another. Call a score's difference from the true accuracy its *error*, and square the sum of the
errors. The product of two different errors averages to zero, which leaves $E$ squares, each $s^2$
on average. So the sum has variance $E s^2$ and standard deviation $s \sqrt{E}$. Divide by $E$, and
the mean has standard deviation $s / \sqrt{E}$. A mean of many terms follows a bell curve closely,
and 95% of a bell curve lies within 1.96 standard deviations of its centre. So we report

$$\text{mean} \pm 1.96 \frac{s}{\sqrt{E}},$$

the **95% interval**. Its promise is that if we repeated the whole measurement many times, 95% of
the intervals would contain the true accuracy.

It is tempting to count each *query* as a sample, since there are many more of them. But queries of
one episode are not independent: one badly drawn support item spoils them together. We can put both
versions to the test, by making the measurement 300 times.
"""


# %%
def marks(episodes, rng):
    """Whether each query is answered rightly, in 5-way 1-shot episodes: (episodes, 75)."""
    drawn = data.val.draw(rng, way=5, shot=1, queries=15, tasks=episodes)
    nearest = (trained[drawn.query] @ trained[drawn.support].swapaxes(1, 2)).argmax(axis=2)
    return np.take_along_axis(drawn.support_labels, nearest, axis=1) == drawn.query_labels


def half_width(samples):
    return 1.96 * samples.std(ddof=1) / np.sqrt(samples.size)  # ddof=1: lesson 5's m / (m − 1)


right = marks(500, np.random.default_rng(0))
score = tinymatch.measure_accuracy(model, data.val, queries=15, episodes=500, seed=0)
print(f"Ours: {right.mean():.2%} ± {half_width(right.mean(axis=1)):.2%}. The library's: {score}")
assert np.isclose(right.mean(), score.accuracy, rtol=0.01)
assert np.isclose(half_width(right.mean(axis=1)), score.ci95, rtol=0.01)

repeats = [marks(100, rng) for _ in range(300)]
means = np.array([right.mean() for right in repeats])
widths = {
    "episodes": np.array([half_width(right.mean(axis=1)) for right in repeats]),
    "queries": np.array([half_width(right) for right in repeats]),
}
coverage = {}
for axes, (name, width) in zip(panels(2, width=4.4, sharey=True), widths.items(), strict=True):
    hit = np.abs(means - means.mean()) < width  # 30,000 episodes stand in for the truth
    coverage[name] = hit.mean()
    for k in range(40):
        axes.errorbar(k, 100 * means[k], 100 * width[k], fmt=".", color="C0" if hit[k] else "C3")
    axes.axhline(100 * means.mean(), color="black", linewidth=0.8)
    axes.set(title=f"over {name}: {hit.mean():.0%} contain the truth", ylabel="accuracy (%)")
    axes.set_xlabel("measurement (the first 40)")
assert coverage["episodes"] > 0.88 and coverage["queries"] < 0.85

# %% [markdown]
r"""
The interval over episodes keeps its promise, near enough. The one over queries looks more precise,
and misses far too often. Even the honest one covers only the luck of the episodes, for this model
and these classes. Train again with another **seed** (the number that starts the random generator),
and you have another model. We must remember that in the next section.

## "Train as you test"?

The Matching Networks paper argued that training should match testing: for a 5-way test, train on
5-way episodes. The Prototypical Networks paper (Snell and others, 2017) found it better to train
with *more* ways. Let us try.

A 40-way episode has more images than a 5-way one, so simply changing the way would be unfair. We
give every run 80 images a step: twenty 2-way tasks, eight 5-way tasks or one 40-way task. The
number of steps, the number of queries and batch norm's batch are then all the same. Only the number
of wrong answers that each query faces is different.

From here on we use the library's `fit`, which is our loop with bookkeeping. To make nine runs
quickly, we use a very small encoder. In the picture, each dot is one seed, with its 95% interval.
"""

# %%
small = config.replace(width=16, steps=80, rate=0.01, eval_every=0)
results = {}
for way in 2, 5, 40:
    for seed in range(3):
        settings = small.replace(way=way, tasks=40 // way, seed=seed)
        contender = tinymatch.build_model(settings, data)
        tinymatch.fit(contender, data, settings, progress_bar=False)
        results[way, seed] = tinymatch.measure_accuracy(contender, data.val, way=5, episodes=300)

axes, mean = panels(width=5.5), {}
for k, way in enumerate([2, 5, 40]):
    scores = [results[way, seed] for seed in range(3)]
    accuracy, ci95 = np.array([(score.accuracy, score.ci95) for score in scores]).T
    axes.errorbar(k + np.array([-0.12, 0, 0.12]), 100 * accuracy, 100 * ci95, fmt="o")
    mean[way] = accuracy.mean()
    print(f"trained {way:>2}-way: {mean[way]:.1%} on 5-way validation episodes (mean of 3 seeds)")
axes.set_xticks(range(3), ["2-way", "5-way\n(as tested)", "40-way"])
axes.set(xlabel="training episodes", ylabel="5-way accuracy (%)", xlim=(-0.5, 2.5))
if DATASET == "glyphs":
    assert mean[40] > mean[5] > mean[2]

# %% [markdown]
r"""
On glyphs, more ways wins, although the test is 5-way. Lesson 3 suggests why: a query learns only
from the wrong items that steal its attention. If none does, its gradient is almost zero, and its
image was embedded for nothing. With the model from our own loop, let us count the queries that give
less than 1% of their attention to wrong items.
"""

# %%
idle = {}
for way in 2, 5, 40:
    drawn = data.val.draw(rng, way, shot=1, queries=1, tasks=200)
    cosine = trained[drawn.query] @ trained[drawn.support].swapaxes(1, 2)
    attention, _ = layers.softmax(scale.alpha * cosine)
    wrong = drawn.query_labels[:, :, None] != drawn.support_labels[:, None]
    idle[way] = np.mean((attention * wrong).sum(axis=2) < 0.01)
    print(f"{way:>2}-way: {idle[way]:.0%} of the queries teach almost nothing")
assert idle[2] > idle[5] > idle[40]

# %% [markdown]
r"""
More rivals put more of the queries to work, and they need no more images. So keep the *form* of the
test, matching against a support set, but feel free to make the practice harder. Bear in mind what
we measured: short runs of a tiny model, at one learning rate. With longer training the gaps may
change. Raise `steps` and see.

We have made our choices, on validation classes. Now we may look at the test classes, once, with the
model from our own loop.
"""

# %%
final = tinymatch.measure_accuracy(model, data.test, episodes=1000)
print("Test:", final)
assert final.accuracy > 0.85

# %% [markdown]
r"""
## Exercises

### Exercise 1: four times the classes

A character turned through a right angle is, in effect, another character. So the usual recipe for
Omniglot makes each quarter turn a class of its own. Given images of shape (n, size, size, 1) and
labels from 0 to `labels.max()`, return all four turns of every image, and labels for them.
`np.rot90` will help. (Do this to each split *after* splitting. What would go wrong otherwise?)
"""


# %% tags=["exercise"]
def add_rotations(images, labels):
    raise NotImplementedError


mark.add_rotations(add_rotations)


# %% tags=["solution"]
def add_rotations(images, labels):
    # Rotating before splitting could put a character in training, and its turned self in test.
    turned = [np.rot90(images, k, axes=(1, 2)) for k in range(4)]
    return np.concatenate(turned), np.concatenate([4 * labels + k for k in range(4)])


# %% tags=["mistake"]
def add_rotations(images, labels):
    return np.concatenate([np.rot90(images, k, axes=(1, 2)) for k in range(4)]), np.tile(labels, 4)


# %% [markdown]
r"""
### Exercise 2: is one model better than another?

Two models were scored on the *same* episodes, with accuracies `a` and `b`, one for each episode.
Return the mean amount by which the first beats the second, and the half-width of its 95% interval.
A hard episode is hard for both, so you can do much better than comparing two separate intervals.
"""


# %% tags=["exercise"]
def advantage(a, b):
    raise NotImplementedError


mark.advantage(advantage)


# %% tags=["solution"]
def advantage(a, b):
    difference = a - b  # subtracting first cancels the luck that the two models shared
    return difference.mean(), half_width(difference)


# %% tags=["mistake"]
def advantage(a, b):
    return a.mean() - b.mean(), np.hypot(half_width(a), half_width(b))


# %% [markdown]
r"""
### Exercise 3: train through prototypes

A Prototypical Network differs from ours in one main step: it averages each class's support
embeddings, and attends to the averages. Write that step's backward pass. `Y` holds the one-hot
labels as booleans, and needs no gradient.
"""


# %% tags=["exercise"]
def prototypes(support, Y):  # (items, d), (items, way) -> (way, d)
    counts = Y.sum(axis=0)[:, None]

    def backward(dprototypes):
        raise NotImplementedError

    return Y.T @ support / counts, backward


mark.prototypes(prototypes)


# %% tags=["solution"]
def prototypes(support, Y):
    counts = Y.sum(axis=0)[:, None]

    def backward(dprototypes):
        return Y @ (dprototypes / counts)  # each item gets its share of its class's gradient

    return Y.T @ support / counts, backward


# %% tags=["mistake"]
def prototypes(support, Y):
    return Y.T @ support / Y.sum(axis=0)[:, None], lambda dprototypes: Y @ dprototypes


# %% [markdown]
r"""
## Recap

- Episodic training minimises the matching loss, averaged over random episodes.
- Hold out whole classes. Choose on validation classes, and report on test classes.
- Take intervals over episodes, and try more than one seed before believing a difference.
- For the same number of images, training with more ways than the test did better here.

You have now written a whole Matching Network. [matching_net.py](matching_net.py) gathers lessons 2
to 6 into one short file that takes only its data from the library, and this is a good time to read
it. In the library, see `models/few_shot.py` and `training/trainer.py`.

So far each image is embedded alone. To let the items of an episode see each other, we need a layer
with a memory: [7. The LSTM](07_lstm.ipynb).
"""
