# %% [markdown]
r"""
# 7. The LSTM and the bi-LSTM

Our trained encoder embeds each example by itself. In the next lesson we shall want the embedding of
one support item to depend on all the others, however many there are. One way is to read them in
turn, and keep notes. A network that does that is called **recurrent**. The hard part is making the
notes last.

**After this lesson you will be able to**

- backpropagate through time;
- explain, and measure, why gradients vanish in a plain recurrent network;
- write an LSTM and its backward pass, and say what each gate is for;
- join two LSTMs so that every item of a sequence sees every other.
"""

# %%
# %matplotlib inline
import numpy as np

from course.drawing import flow, heatmap, panels
from course.markers import lstm as mark
from tinymatch import check_gradients, layers
from tinymatch.training import Adam

rng = np.random.default_rng(0)

# %% [markdown]
r"""
## A plain recurrent network

We are given a sequence of vectors $x_1, \dots, x_T$, and call each position a *time step*. The
network keeps a vector $h$ of width $d$, its **state**, which starts at zero. At each step it makes
a new state from the old one and the next input:

$$h_t = \tanh([x_t, h_{t-1}] W + b).$$

The brackets join two vectors end to end. With $n$ sequences in a batch and inputs of width $p$,
that gives shape $(n, p + d)$, and $W$ has shape $(p + d, d)$. This one step is called a **cell**
(no relation to a notebook's). The whole thing is a recurrent neural network, or **RNN**. Drawn out,
it is just a deep network whose layers all share one set of weights.
"""

# %%
boxes, arrows = {"h₀ = 0": (0, 1), "…": (4, 1)}, [("h₀ = 0", "cell#₁", "")]
for k, t in enumerate("₁₂₃", start=1):
    boxes |= {f"x{t}": (k, 0), f"cell#{t}": (k, 1), f"y{t} = h{t}": (k, 2)}
    following = ["cell#₂", "cell#₃", "…"][k - 1]
    arrows += [(f"x{t}", f"cell#{t}", ""), (f"cell#{t}", f"y{t} = h{t}", "")]
    arrows += [(f"cell#{t}", following, f"h{t}")]
flow(boxes, arrows, width=7)

# %% [markdown]
r"""
## Backpropagation through time

The name is grand, but there is nothing new in it. Two arrows leave each cell: $h_t$ is given out as
the output $y_t$, and is also handed to the next step. It was copied, so its gradient is a sum:

$$\mathrm{d}h_t = \mathrm{d}y_t + (\text{the gradient that step } t + 1 \text{ sends back}).$$

So we start at the last step, where nothing is sent back, and work towards the first. Within a step,
write $z_t$ for the input of the tanh. From lesson 2,

$$\mathrm{d}z_t = \mathrm{d}h_t \odot (1 - h_t^2), \qquad
[\mathrm{d}x_t, \ \text{what is sent back}] = \mathrm{d}z_t W^\top.$$

The weights were used at every step, so their gradient is a sum too:
$\mathrm{d}W = \sum_t [x_t, h_{t-1}]^\top \mathrm{d}z_t$.

This is where our way of writing layers pays off. Each call of `self.linear` returns a backward pass
with its own memory of that step, and each of those *adds* to the weights' gradient. We need only
keep them in a list. (A subclass of `Layer` runs its `forward` when it is called, and lets the
checker and the optimiser find its parameters.)
"""


# %%
class RNN(layers.Layer):
    def __init__(self, inputs, width, rng):
        self.linear, self.width = layers.Linear(inputs + width, width, rng), width

    def forward(self, x):  # (n, T, inputs) -> (n, T, width)
        n, T, p = x.shape
        h, outputs, backwards = np.zeros((n, self.width), x.dtype), [], []
        for t in range(T):
            z, linear_backward = self.linear(np.concatenate([x[:, t], h], axis=1))
            h, tanh_backward = layers.tanh(z)
            outputs.append(h)
            backwards.append((linear_backward, tanh_backward))

        def backward(dy):
            dx, sent_back = np.zeros_like(x), 0
            for t in reversed(range(T)):
                linear_backward, tanh_backward = backwards[t]
                djoined = linear_backward(tanh_backward(dy[:, t] + sent_back))
                dx[:, t], sent_back = djoined[:, :p], djoined[:, p:]
            return dx

        return np.stack(outputs, axis=1), backward


x = rng.standard_normal((2, 5, 3))
report = check_gradients(RNN(3, 4, rng), x)
print(report)
assert report

# %% [markdown]
r"""
## Why the gradient vanishes

Suppose that the loss depends only on the last output. Let $W_h$ be the rows of $W$ that multiply
the state. Each step back then does this:

$$\mathrm{d}h_{t-1} = \big( \mathrm{d}h_t \odot (1 - h_t^2) \big) W_h^\top.$$

To go back 60 steps, we multiply by 60 slopes of tanh, none of them above 1, and 60 times by the
same matrix. If each step shrinks the gradient by a factor of 0.7, what arrives is
$0.7^{60} \approx 5 \times 10^{-10}$ of what set out. Larger weights can turn the shrinking into
growth, but only a fine balance gives neither. We can measure it, by asking how large a gradient
reaches each input, with $W_h$ at one, two and five times its usual starting size.
"""


# %%
def gradient_by_distance(network, T=60):
    y, backward = network(rng.standard_normal((32, T, 16)))
    dy = np.zeros_like(y)
    dy[:, -1] = rng.standard_normal(dy[:, -1].shape)  # the loss looks only at the last step
    sizes = np.linalg.norm(backward(dy), axis=2).mean(axis=0)[::-1]
    return sizes / sizes[0]


axes, reach = panels(width=6), {}
for gain in 1, 2, 5:
    network = RNN(16, 32, np.random.default_rng(0))
    network.linear.weight.value[16:] *= gain
    reach[gain] = gradient_by_distance(network)
    axes.semilogy(reach[gain], label=f"$W_h$ × {gain}")
axes.set(xlabel="steps back from the loss", ylabel="relative size of dx")
axes.legend()
assert reach[1][-1] < 1e-8 and reach[5][-1] > 1e3 and np.isclose(0.7**60, 5e-10, 0.1, 0)

# %% [markdown]
r"""
On this logarithmic scale a straight line means a constant factor at each step. An **exploding**
gradient has a crude cure, called **clipping**: if it is longer than some limit, shorten it. A
**vanishing** gradient has none. The news from long ago is drowned by the news from just now, and
the network never finds out that something early was worth remembering.

## The LSTM

The trouble is that the RNN rewrites its whole state at every step. The **long short-term memory**
(Hochreiter and Schmidhuber, 1997) adds a second vector, the **memory** $c$, which is by default
left alone, and only *added* to.

Traffic in and out of the memory is controlled by **gates**. A gate is a vector of numbers between 0
(shut) and 1 (open), made by the sigmoid $\sigma(z) = 1 / (1 + e^{-z})$. One linear layer computes
four vectors of width $d$ at once:

$$[z_i, z_f, z_o, z_g] = [x, h] W + b.$$

| Name | Formula | Its job |
|---|---|---|
| input gate | $i = \sigma(z_i)$ | how much to write |
| forget gate | $f = \sigma(z_f)$ | how much of the old memory to *keep* |
| output gate | $o = \sigma(z_o)$ | how much of the memory to show |
| candidate | $g = \tanh(z_g)$ | what to write |

With primes for the new values, the step is

$$c' = f \odot c + i \odot g, \qquad h' = o \odot \tanh(c').$$

Before we let it learn, let us work the gates by hand, on a memory of one number. We write at step
3, show at steps 8 to 11, and erase at step 15. At every step but 3, the candidate is noise.
"""

# %%
time = np.arange(20)
opened = {"i: write": time == 3, "f: keep": time != 15, "o: show": (time >= 8) & (time <= 11)}
candidates = np.where(time == 3, 1.5, rng.standard_normal(20))
z = np.stack([*(np.where(gate, 10.0, -10.0) for gate in opened.values()), candidates], axis=1)

c, trace = np.zeros((1, 1)), []
for t in time:
    (h, c), _ = layers.lstm_gates(z[t : t + 1], c)
    trace.append([c.item(), h.item()])
rows = np.vstack([np.tanh(candidates), *opened.values(), *np.transpose(trace)])

axes = panels(width=9, height=3.1)
heatmap(axes, rows.round(1), digits=".1f")
axes.set_yticks(range(6), ["g: candidate", *opened, "c: memory", "h: output"])
axes.set(xticks=time, xlabel="step")
assert np.allclose(rows[4, 3:15], np.tanh(1.5), atol=0.01) and abs(rows[4, 15]) < 0.01

# %% [markdown]
r"""
The memory takes the candidate at step 3, and holds it through all the noise until it is told to
forget. In a trained LSTM, the weights work the gates, in response to $x$ and $h$.

### The backward pass

Two gradients arrive from the future, $\mathrm{d}h'$ and $\mathrm{d}c'$. Write $s = \tanh(c')$, so
that $h' = o \odot s$. In a product, each factor's gradient is the upstream gradient times the other
factor:

$$\mathrm{d}o = \mathrm{d}h' \odot s, \qquad \mathrm{d}s = \mathrm{d}h' \odot o.$$

The new memory was used twice: it went on to the next step, and into $s$. So its whole gradient is

$$\mathrm{d}c'_\text{all} = \mathrm{d}c' + \mathrm{d}s \odot (1 - s^2).$$

Then $c' = f \odot c + i \odot g$ is two more products:

$$\mathrm{d}i = \mathrm{d}c'_\text{all} \odot g, \qquad
\mathrm{d}g = \mathrm{d}c'_\text{all} \odot i, \qquad
\mathrm{d}f = \mathrm{d}c'_\text{all} \odot c, \qquad
\boxed{\mathrm{d}c = \mathrm{d}c'_\text{all} \odot f}$$

Last come the activations. The sigmoid's slope is $\sigma (1 - \sigma)$, so
$\mathrm{d}z_i = \mathrm{d}i \odot i \odot (1 - i)$, and likewise for $f$ and $o$, while
$\mathrm{d}z_g = \mathrm{d}g \odot (1 - g^2)$.

The boxed equation is the point of the whole design. Along the memory, a step back in time
multiplies the gradient by $f$, and by nothing else: no matrix, and no slope of a tanh. Where the
network keeps a memory, it keeps the gradient too.
"""


# %%
def gates(z, c):  # (n, 4d), (n, d) -> new h and new c, each (n, d)
    z_i, z_f, z_o, z_g = np.split(z, 4, axis=1)
    i, f, o = (1 / (1 + np.exp(-part)) for part in (z_i, z_f, z_o))
    g = np.tanh(z_g)
    c_new = f * c + i * g
    s = np.tanh(c_new)

    def backward(dh_new, dc_new):
        dc_all = dc_new + dh_new * o * (1 - s * s)
        di, df, do, dg = dc_all * g, dc_all * c, dh_new * s, dc_all * i
        dz = [di * i * (1 - i), df * f * (1 - f), do * o * (1 - o), dg * (1 - g * g)]
        return np.concatenate(dz, axis=1), dc_all * f

    return (o * s, c_new), backward


class LSTM(layers.Layer):
    def __init__(self, inputs, width, rng, forget_bias=1):
        self.linear, self.width = layers.Linear(inputs + width, 4 * width, rng), width
        self.linear.bias.value[width : 2 * width] = forget_bias

    def forward(self, x):  # the RNN's loop, with two things carried along
        n, T, p = x.shape
        h = c = np.zeros((n, self.width), x.dtype)
        outputs, backwards = [], []
        for t in range(T):
            z, linear_backward = self.linear(np.concatenate([x[:, t], h], axis=1))
            (h, c), gates_backward = gates(z, c)
            outputs.append(h)
            backwards.append((linear_backward, gates_backward))

        def backward(dy):
            dx, dh, dc = np.zeros_like(x), 0, 0
            for t in reversed(range(T)):
                linear_backward, gates_backward = backwards[t]
                dz, dc = gates_backward(dy[:, t] + dh, dc)
                djoined = linear_backward(dz)
                dx[:, t], dh = djoined[:, :p], djoined[:, p:]
            return dx

        return np.stack(outputs, axis=1), backward


ours, theirs = (kind(3, 4, np.random.default_rng(1)) for kind in (LSTM, layers.LSTM))  # one seed
report = check_gradients(ours, x)
print(report)
(y, backward), (their_y, their_backward) = ours(x), theirs(x)
dy = rng.standard_normal(y.shape)
assert report and np.allclose(y, their_y) and np.allclose(backward(dy), their_backward(dy))
assert np.allclose(ours.linear.weight.grad, theirs.cell.linear.weight.grad, atol=1e-6)
print("It equals the library's LSTM.")

# %% [markdown]
r"""
### Does it help?

Only if the forget gate is open. In a new network $f$ is near $\sigma(b_f)$, where $b_f$ is that
gate's bias. A bias of 0 gives $f = 0.5$, which halves the gradient at each step. The library starts
from 1, for $f = 0.73$. A bias of 5 gives $f = 0.99$.

On the left below, we repeat our measurement. On the right, each network tries to learn a task that
needs a long memory. It reads 80 random signs, +1 or −1, and must then say what the *first* one was.
A second input marks the first step, so that a gate has something to open on.
"""


# %%
def learn_to_remember(network, rng, T=80, steps=120):
    readout, accuracies = layers.Linear(network.width, 2, rng), []  # last state -> two scores
    both = layers.Sequential(network, readout).to(dtype=np.float64)
    optimiser = Adam(both.parameters().values())
    for _ in range(steps):
        x = np.zeros((32, T, 2))
        x[:, :, 0], x[:, 0, 1] = rng.choice([-1, 1], (32, T)), 1
        correct = x[:, 0, :1] == [-1, 1]  # (32, 2): which of the two answers is right

        y, network_backward = network(x)
        scores, readout_backward = readout(y[:, -1])
        _, loss_backward = layers.attention_loss(scores, correct)  # lesson 3's loss
        dy = np.zeros_like(y)
        dy[:, -1] = readout_backward(loss_backward())
        network_backward(dy)
        optimiser.clip(1)
        optimiser.step(0.01)
        accuracies.append(np.mean(scores.argmax(axis=1) == correct.argmax(axis=1)))
    return np.reshape(accuracies, (-1, 10)).mean(axis=1)  # averaged over each ten steps


contenders = {
    "plain RNN": RNN,
    "LSTM, forget bias 1": LSTM,
    "LSTM, forget bias 5": lambda *arguments: LSTM(*arguments, forget_bias=5),
}
(left, right), arrives, ends = panels(2, width=4.6, height=3.3), [], []
for k, (name, make) in enumerate(contenders.items()):
    sizes = gradient_by_distance(make(16, 32, np.random.default_rng(0)), T=80)
    left.semilogy(sizes, label=name)
    seeds = map(np.random.default_rng, range(2))
    curves = np.array([learn_to_remember(make(2, 16, seed), seed) for seed in seeds])
    right.plot(np.arange(10, 121, 10), 100 * curves.T, color=f"C{k}")
    arrives.append(sizes[-1])
    ends.append(curves[:, -1].mean())
    print(f"{name:<21}gradient at the first step {sizes[-1]:.0e}, final accuracy {ends[-1]:.0%}")
left.set(xlabel="steps back from the loss", ylabel="relative size of dx", title="before training")
right.set(xlabel="training step", ylabel="accuracy (%)", title="recall the first sign (two seeds)")
left.legend()

assert np.allclose(layers.sigmoid(np.array([0.0, 1, 5]))[0], [0.5, 0.73, 0.99], atol=0.005)
assert arrives[0] < arrives[1] < 1e-3 and arrives[2] > 0.05
assert ends[0] < 0.7 and ends[1] < 0.7 and ends[2] > 0.9

# %% [markdown]
r"""
With its forget gate open, the LSTM carries the gradient all the way, and learns the task. (The
gradient can even grow, since what comes back through $h$ is added to the memory's.) The plain RNN
is still guessing when we stop. So is the LSTM with a bias of 1: its gradient fades more slowly, but
80 signs are too many. An LSTM does not abolish vanishing gradients. It gives us a dial for them.
For the short support sets of the next lesson, a bias of 1 is plenty.

## Reading both ways

An LSTM's output at step $t$ has seen only the inputs up to $t$. For a support set that would be
unfair to whichever item came first. So the **bidirectional LSTM**, or bi-LSTM, runs a second LSTM,
with its own weights, from right to left. Both have the width of the input. Matching Networks add
their outputs, marked here by the direction of reading, to the input itself:

$$y_t = \overrightarrow{h}_t + \overleftarrow{h}_t + x_t.$$

Adding $x_t$ is called a **skip connection**. It means that the LSTMs need not reproduce the input.
They have only to learn a correction to it.

The backward pass takes no new work. A sum hands its gradient unchanged to each of its terms. The
input was used three times, so it collects three gradients. And reversing a sequence only moves
numbers about, so its backward pass moves them back: it is another reversal.

To see who hears whom, we then send a gradient back from one output step at a time, and measure how
much of it reaches each input step.
"""


# %%
class BiLSTM(layers.Layer):
    def __init__(self, width, rng):
        self.rightward, self.leftward = LSTM(width, width, rng), LSTM(width, width, rng)

    def forward(self, x):
        right, right_backward = self.rightward(x)
        left, left_backward = self.leftward(x[:, ::-1])

        def backward(dy):
            return right_backward(dy) + left_backward(dy[:, ::-1])[:, ::-1] + dy

        return right + left[:, ::-1] + x, backward


ours, theirs = (kind(3, np.random.default_rng(1)) for kind in (BiLSTM, layers.BiLSTM))
(y, backward), (their_y, their_backward) = ours(x), theirs(x)
dy = rng.standard_normal(y.shape)
assert check_gradients(ours, x)
assert np.allclose(y, their_y) and np.allclose(backward(dy), their_backward(dy))


def influence(network, T=6):
    """Entry (t, u) is the size of the gradient that output t sends to input u."""
    y, backward = network(rng.standard_normal((64, T, 8)))
    dy = rng.standard_normal(y.shape) / np.sqrt(8)
    only = np.eye(T)[:, :, None]
    return np.array([np.linalg.norm(backward(dy * only[t]), axis=2).mean(axis=0) for t in range(T)])


maps = {"LSTM": influence(LSTM(8, 8, rng)), "bi-LSTM with skip": influence(BiLSTM(8, rng))}
for axes, (name, values) in zip(panels(2, width=3.6, height=3.6), maps.items(), strict=True):
    heatmap(axes, values, name, ".2f", top=0.4)
    axes.set(xlabel="input step", ylabel="output step", xticks=range(6), yticks=range(6))
assert not np.triu(maps["LSTM"], 1).any() and values.all()
by_distance = [np.diagonal(values + values.T, k).mean() for k in range(6)]
assert by_distance == sorted(by_distance, reverse=True)

# %% [markdown]
r"""
The one-way LSTM's upper triangle is exactly zero, since it cannot see the future. In the bi-LSTM,
every output depends on every input: most on its own, and more on near ones than on far ones.

## Exercises

### Exercise 1: one gate to do two jobs

A simpler cell, the *gated recurrent unit*, ties writing to forgetting. At its heart it keeps a
share $u$ of the old state, and fills the rest with the candidate:

$$u = \sigma(z_u), \qquad g = \tanh(z_g), \qquad h' = u \odot h + (1 - u) \odot g.$$

Write the backward pass, and return `dz_u, dz_g, dh`.
"""


# %% tags=["exercise"]
def blend(z_u, z_g, h):
    u, g = 1 / (1 + np.exp(-z_u)), np.tanh(z_g)

    def backward(dh_new):
        raise NotImplementedError

    return u * h + (1 - u) * g, backward


mark.blend(blend)


# %% tags=["solution"]
def blend(z_u, z_g, h):
    u, g = 1 / (1 + np.exp(-z_u)), np.tanh(z_g)

    def backward(dh_new):
        du, dg = dh_new * (h - g), dh_new * (1 - u)  # u was used twice, once with a minus sign
        return du * u * (1 - u), dg * (1 - g * g), dh_new * u

    return u * h + (1 - u) * g, backward


# %% tags=["mistake"]
def blend(z_u, z_g, h):
    u, g = 1 / (1 + np.exp(-z_u)), np.tanh(z_g)
    return u * h + (1 - u) * g, lambda d: (d * h * u * (1 - u), d * (1 - u) * (1 - g * g), d * u)


# %% [markdown]
r"""
### Exercise 2: through time, by yourself

Here is an LSTM's memory with all else stripped away: $c_t = f \odot c_{t-1} + x_t$, starting from
zero, with one fixed forget gate $f$. Every $c_t$ is an output. Backpropagate through time, and
return `dx, df`.
"""


# %% tags=["exercise"]
def fading_memory(x, f):  # (T, d), (d,) -> (T, d)
    c = np.zeros((len(x) + 1, len(f)))  # c[t] is the memory before x[t], and c[t + 1] after it
    for t in range(len(x)):
        c[t + 1] = f * c[t] + x[t]

    def backward(dy):  # dy[t] is the upstream gradient of c[t + 1]
        raise NotImplementedError

    return c[1:], backward


mark.fading_memory(fading_memory)


# %% tags=["solution"]
def fading_memory(x, f):
    c = np.zeros((len(x) + 1, len(f)))
    for t in range(len(x)):
        c[t + 1] = f * c[t] + x[t]

    def backward(dy):
        dx, df, sent_back = np.zeros_like(x), np.zeros_like(f), 0
        for t in reversed(range(len(x))):
            dc = dy[t] + sent_back  # c[t + 1] was an output, and went on to the next step
            dx[t] = dc
            df += dc * c[t]  # f was used at every step
            sent_back = dc * f
        return dx, df

    return c[1:], backward


# %% tags=["mistake"]
def fading_memory(x, f):
    c = np.zeros((len(x) + 1, len(f)))
    for t in range(len(x)):
        c[t + 1] = f * c[t] + x[t]
    return c[1:], lambda dy: (dy, (dy * c[:-1]).sum(axis=0))


# %% [markdown]
r"""
## Recap

- A recurrent network is a deep one with shared weights. To backpropagate through time, run the
  steps' backward passes in reverse, and sum wherever something was used more than once.
- In a plain RNN, each step back multiplies by a matrix and a slope, so gradients vanish or explode.
- Along an LSTM's memory, each step back multiplies only by the forget gate.
- A bi-LSTM reads both ways, so that each output depends on the whole sequence.

In the library: `layers/lstm.py` and `layers/bilstm.py`.

Now we put them to work: [8. Full context embeddings](08_full_context_embeddings.ipynb).
"""
