"""A program written against a release keeps working. Each JSON file is one release's survey."""

import importlib
import json
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

from tests.released import survey


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.json")), ids=lambda file: file.stem)
def release(request):
    return json.loads(request.param.read_bytes())


def accepts(now, then):
    """Does every call that suited the old arguments suit the new, and mean the same?"""
    positional = [a for a in then if a[1] == "POSITIONAL_OR_KEYWORD"]
    defaults, old = {name: default for name, _, default in now}, [a[0] for a in then]
    return (
        [a[:2] for a in now[: len(positional)]] == [a[:2] for a in positional]
        and all(n in defaults and d in ("required", defaults[n]) for n, _, d in then)
        and all(d != "required" or n in old or k.startswith("VAR") for n, k, d in now)
    )


@pytest.mark.parametrize(
    ("changed", "fine"),
    [
        (lambda x, size=1, more=2: 0, True),
        (lambda size=1, x=0: 0, False),
        (lambda x, size=2: 0, False),
        (lambda x, *, size=1: 0, False),
        (lambda x, size=1, *, more: 0, False),
    ],
)
def test_what_counts_as_a_break(changed, fine):
    assert accepts(survey.arguments(changed), survey.arguments(lambda x, size=1: 0)) == fine


def test_import_paths_names_and_arguments(release):
    broken = []
    for name, then in release["names"].items():
        module, _, members = name.partition(":")
        found = reduce(getattr, members.split("."), importlib.import_module(module))
        if then is not None and not accepts(survey.arguments(found), then):
            broken.append(name)
    assert broken == []


def test_flags(release):
    now = survey.flags()
    for command, flags in release["flags"].items():
        for flag, choices in flags.items():
            assert not now[command][flag] or set(now[command][flag]) >= set(choices), flag


def test_json_keys(release):
    now = survey.printed()
    assert {c: set(keys) - set(now[c]) for c, keys in release["printed"].items()} == {
        command: set() for command in release["printed"]
    }


def test_answers(release):
    now = survey.answers()
    for name, then in release["answers"].items():
        np.testing.assert_allclose(now[name], then, atol=1e-3, err_msg=name)
