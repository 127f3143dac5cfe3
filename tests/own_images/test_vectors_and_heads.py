import numpy as np
import pytest
from PIL import Image
from scipy import sparse
from scipy.special import softmax

from benchmarks.drawings_forms import DRAWING_FORMS
from tests.own_images.untrained import saved
from tinymatch import Classifier, FewShotModel, TinymatchError, load_model
from tinymatch.prediction import HEADS, TUNED
from tinymatch.prediction.mistaken import are_photographs, is_table


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


@pytest.mark.parametrize("shot", [4, 20], ids=["fewer items than d", "more"])
@pytest.mark.parametrize("head", HEADS)
def test_each_head_is_its_equation(head, shot, clusters):
    X, y = (each[3:] for each in clusters(3, shot, noise=2))  # the first class is smaller
    queries = clusters(3, 2, noise=2, seed=2)[0]
    S, Q, Y = unit(X), unit(queries), np.eye(3)[y]
    means = Y / Y.sum(axis=0)
    if head == "attention":
        scores = 0.2 * np.log(np.exp(Q @ S.T / 0.2) @ means)
    elif head == "prototypes":
        scores = Q @ unit(means.T @ S).T
    else:  # least squares, in which each class's examples share a weight of 1
        centre = (means.T @ S).mean(axis=0)
        S, Q, weights = unit(S - centre), unit(Q - centre), np.diag(means.sum(axis=1))
        gram = S.T @ weights @ S + TUNED["vectors"].penalty * np.eye(32)
        scores = Q @ np.linalg.solve(gram, S.T @ weights @ Y)
    classifier = Classifier("vectors", head=head, temperature=0.2).fit(X, y)
    np.testing.assert_allclose(classifier.predict_proba(queries), softmax(scores / 0.2, 1), 1e-5)


@pytest.mark.parametrize("head", HEADS)
def test_neither_a_classs_size_nor_the_units_matter(head, clusters):
    (X, y), queries = clusters(3, 1), clusters(8, 1, seed=2)[0]
    classifier = Classifier("vectors", head=head, temperature=0.3)
    expected = classifier.fit(X, y).predict_proba(queries)
    many = [0] * 30 + [1, 2]
    np.testing.assert_allclose(classifier.fit(X[many], y[many]).predict_proba(queries), expected)
    for scale in 1e-30, 1e30:
        classifier.fit((scale * X).astype("f4"), y)
        np.testing.assert_allclose(classifier.predict_proba(queries), expected, atol=1e-5)
    np.testing.assert_allclose(classifier.predict_proba(np.zeros((1, 32))).sum(), 1)


def test_attention_is_the_bundled_weights_own_head(task):
    support, labels, queries = task
    own, named = (Classifier(head=head).fit(support, labels) for head in (None, "attention"))
    assert (own.head_, own.temperature_, named.head_) == (None, 1, "attention")
    logs = np.log(own.predict_proba(queries))
    np.testing.assert_allclose(np.log(named.predict_proba(queries)), logs, atol=1e-3)
    warmer = Classifier(temperature=4).fit(support, labels).predict_proba(queries)
    np.testing.assert_allclose(warmer, softmax(logs / 4, axis=1), atol=1e-5)


@pytest.mark.parametrize("head", HEADS)
def test_a_chosen_head_reads_the_checkpoints_embeddings(head, task):
    support, labels, queries = task
    images = Classifier(head=head, temperature=0.5).fit(support, labels)
    vectors = Classifier("vectors", head=head, temperature=0.5)
    vectors._reader().tuning = TUNED["bundled"]
    expected = vectors.fit(images.embed(support), labels).predict_proba(images.embed(queries))
    np.testing.assert_allclose(images.predict_proba(queries), expected, atol=1e-5)


@pytest.mark.parametrize("head", [None, "ridge"])
def test_attention_shares_each_classs_probability_among_its_examples(head, task):
    support, labels, _ = task
    classifier = Classifier(head=head, temperature=None if head else 10).fit(
        support[1:], labels[1:]
    )
    shares = classifier.attention(support[1:])
    members = classifier.labels_[:, None] == classifier.classes_
    np.testing.assert_allclose(shares @ members, classifier.predict_proba(support[1:]))
    assert shares.argmax(axis=1).tolist() == list(range(7))


def test_a_model_with_its_own_forward_pass_is_obeyed(task, tmp_path):
    class Contrary(FewShotModel):
        def forward(self, episode, training=False):
            return -super().forward(episode, training)[0], None

    (support, labels, queries), file = task, saved(tmp_path / "m.npz", model="prototypical")
    plain = load_model(file)
    ours = Classifier(file, into=Contrary(plain.encoder, plain.head)).fit(support, labels)
    usual = Classifier(file).fit(support, labels).predict_proba(queries)
    np.testing.assert_allclose(ours.predict_proba(queries), softmax(-np.log(usual), 1), atol=1e-4)
    assert ours.estimate().examples == 8


def test_vectors_come_in_any_container(clusters):
    X, y = clusters(3, 2)
    X = np.rint(10 * X)
    classifier = Classifier("vectors").fit(given := X.copy(), y)
    given[:] = 0
    expected = classifier.partial_fit(X[:1], y[:1]).predict_proba(X)
    assert expected.argmax(axis=1).tolist() == y.tolist()
    for same in X.tolist(), list(X), iter(X), X.astype("i1"), X.astype(object), sparse.csr_array(X):
        np.testing.assert_allclose(classifier.predict_proba(same), expected, atol=1e-5)
    assert classifier.predict([]).shape == (0,)
    assert classifier.predict_proba(X[:0]).shape == (0, 3)


def test_an_encoder_function_serves_text():
    def letters(texts):
        return [[text.count(letter) for letter in "abcdefghijklmnopqrstuvwxyz"] for text in texts]

    classifier = Classifier(encoder=letters).fit(
        ["baa baa", "moo", "moo moo"], ["sheep", "cow", "cow"]
    )
    assert classifier.predict(["mooo", "baaa"] * 50).tolist() == ["cow", "sheep"] * 50
    assert classifier.predict("baa").tolist() == ["sheep"]
    assert classifier.examples_[classifier.matches("ba")[0][0].closest] == "baa baa"


def test_a_checkpoint_trained_on_vectors_serves_vectors(clusters, task, tmp_path):
    file = saved(tmp_path / "model.npz", shape=(32,), encoder="linear")
    (X, y), queries = clusters(3, 2, noise=2), clusters(3, 1, noise=2, seed=2)[0]
    classifier = Classifier(file).fit(X, y)
    expected = load_model(file).adapt(X, y).probabilities(queries)
    np.testing.assert_allclose(classifier.predict_proba(queries), expected, atol=1e-4)
    with pytest.raises(TinymatchError, match="trained on vectors"):
        classifier.fit(*task[:2])
    with pytest.raises(TinymatchError, match="X has 5 features, but Classifier is expecting 32"):
        classifier.fit(X[:, :5], y)


def test_images_are_not_taken_for_vectors(clusters):
    classifier, image = Classifier("vectors").fit(*clusters(2, 2)), Image.new("L", (32, 32))
    for X in image, [image], "a.png", ["a.png"], np.ones((2, 32, 32)), [np.ones((32, 32))]:
        with pytest.raises(TinymatchError, match=r"Vectors \(n, d\) were due.*For images use"):
            classifier.predict(X)


def test_vectors_are_not_taken_for_an_image(task, glyphs, rng):
    classifier = Classifier().fit(*task[:2])

    def flattened(count, size, mode="L"):  # class by class, so that neighbouring rows are alike
        images = [np.ravel(g.convert(mode).resize(size)) for row in glyphs for g in row]
        return np.array(images)[np.arange(count) % len(images)]

    shapes = [(12, (60, 60)), (1, (28, 28)), (96, (28, 28)), (784, (28, 28)), (300, (30, 20))]
    tables = [flattened(*shape) for shape in shapes] + [flattened(96, (16, 16), "RGB") / 255]
    for table in *tables, rng.random((100, 128)), rng.normal(size=(40, 384)), rng.random((200, 16)):
        with pytest.raises(TinymatchError, match=f"looks like {len(table)} vectors"):
            classifier.predict(table)
    assert len(classifier.predict(tables[0].reshape(12, 60, 60))) == 12
    assert len(classifier.predict([tables[2]])) == 1  # the way to insist


@pytest.mark.parametrize("form", DRAWING_FORMS)
def test_one_grey_picture_is_still_one_picture(form, glyphs, rng):
    page = DRAWING_FORMS[form](glyphs[3][0].resize((105, 105)), rng)
    assert not is_table(np.asarray(page.getchannel(len(page.mode) - 1)))
    assert not are_photographs([page])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (dict(checkpoint="vectors", head="svm"), "head is one of attention, prototypes, ridge"),
        (dict(checkpoint="vectors", temperature=0), "temperature is a number"),
        (dict(checkpoint="vectors", turn_away=5), "such as 0.05 for 5%"),
        (dict(checkpoint="vectors", threshold=70), "from -1 to 1"),
        (dict(checkpoint="vectors", backend="jax"), "Unknown backend"),
        (dict(checkpoint=len), "goes in encoder="),
        (dict(checkpoint="photographs", encoder=len), "give no checkpoint"),
        (dict(encoder=lambda x: x[:1]), "gave 1 vectors for 4 items"),
        (dict(encoder=lambda x: x[:, None]), "encoder's output.*Pool or flatten"),
        (dict(encoder=lambda x: x * np.nan), "encoder's output.*NaN"),
    ],
)
def test_a_wrong_parameter_is_named_by_fit(params, message, clusters):
    classifier = Classifier(**params)
    with pytest.raises(TinymatchError, match=message):
        classifier.fit(*clusters(2, 2))
