"""The engine's reader of requests, against Python's json and the predictor.

It may leave any request to Python. So each test also counts the requests that it has answered.
"""

import json
import random
import struct

import numpy as np
import pytest

import embertide as et
from embertide import _core, features
from embertide._base.face import inner

INTEGERS = [0, 1, -1, 7, 10**7, 10**8, 10**16, 2**53 + 1, 10**18, 2**63 - 1, -(2**63), 1 - 2**63]
HUGE = [2**63, 2**63 + 1, 10**19, 2**64 - 1]
TEXTS = ["a", "", "7", "ü", "€ \u07ff\u0800\uffff", "😀\U0010ffff", '"/\\', "\b\f\n\r\t\0\x7f"]
REALS = [0.5, -2.25, 1e-7, 3.0, -0.0, 1e22, 0.1 + 0.2, 5e-324]
GAPS = [None, float("nan")]
TAG = 'a "t\\ag" ü'  # a name that needs escapes
LIMITS = 100, 10**6, 1000


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    """Each of those values is an id with a row of its own, so a misread one changes the score."""
    ids = list(map(str, INTEGERS + HUGE + TEXTS)) * 20
    rng = np.random.default_rng(0)
    table = {"y": rng.random(len(ids)) < 0.5, "id": ids, TAG: ids[::-1], "bag": [[x] for x in ids]}
    table |= {"x": rng.normal(size=len(ids)), "pair": rng.normal(size=(len(ids), 2)).tolist()}
    declared = [*map(features.Ids, ("id", TAG, "bag")), features.Number("x", log=False)]
    data = et.Dataset(table, "y", 60, features=[*declared, features.Number("pair", width=2)])
    model = et.models.DCN(data.schema, 4, [8], optimizer=et.Adam(0.03), threads=1)
    model.fit(data, verbose=False)
    model.export(folder := tmp_path_factory.mktemp("json") / "export")
    return et.Predictor(folder, threads=1)


def scorer_of(predictor, limits=LIMITS):
    return _core.JsonScorer(
        inner(predictor), [*inner(predictor.schema).list_columns()], *limits, b"}"
    )


def is_answered(predictor, scorer, body):
    """If so, Python must read the same scores from it."""
    if (answer := scorer.answer(body)) is None:
        return False
    asked = json.loads(body.decode())
    assert asked.keys() <= {"rows", "shared", "output"} and asked.get("output") is None
    rows = asked.get("rows", {})
    wanted = predictor.predict(rows, asked.get("shared") or {}).tolist()
    count = len(rows) if isinstance(rows, list) else len(answer[1])
    assert json.loads(answer[0]) == {"scores": wanted * (count // len(wanted))}, body
    assert answer[1].tolist() == json.loads(answer[0])["scores"]
    return True


def any_request(rng):
    def column(pools, width=None):
        pool = rng.choice(pools) + GAPS * rng.randrange(2)
        pool = pool + rng.choice([TEXTS, REALS, HUGE, [[1]], [2**64]]) * (rng.random() < 0.03)
        if width is None:
            return rng.choices(pool, k=count)
        lists = [rng.choices(pool, k=width or rng.randrange(4)) for _ in range(count)]
        return [None if rng.random() < 0.1 else each for each in lists]

    count, numbers = rng.randrange(1, 6), [REALS[:5], [*REALS[:2], 1, -1, True], ["1.5"]]
    ids = [INTEGERS, [*HUGE, 0, 7], TEXTS, [True, False, 7], [7.0, -1.0, 1], [None]]
    own = {"id": column(ids), TAG: column(ids), "bag": column(ids, 0), "x": column(numbers)}
    own |= {"pair": column(numbers, 2), "other": column(ids, rng.choice([None, 0]))}
    shared = {name: own.pop(name)[0] for name in rng.sample([*own], rng.randrange(len(own)))}
    if rng.random() < 0.3:
        return {"shared": shared, "rows": own}
    rows = [{name: values[row] for name, values in own.items()} for row in range(count)]
    for row in rng.sample(range(1, count), rng.randrange(count)):  # other orders, and fewer names
        rows[row] = dict(rng.sample([*rows[row].items()], rng.randrange(len(own) + 1)))
    return {"rows": rows, "shared": shared or None} | rng.choice([{}, {"output": None}])


def any_body(rng):
    style = rng.choice(
        [{}, {"separators": (",", ":")}, {"indent": "\r\t", "separators": (" ,", " : ")}]
    )
    return json.dumps(any_request(rng), ensure_ascii=rng.random() < 0.5, **style).encode()


def test_requests_of_every_form(predictor):
    rng, scorer = random.Random(0), scorer_of(predictor)
    assert sum(is_answered(predictor, scorer, any_body(rng)) for _ in range(3000)) > 2500


def test_damaged_requests(predictor):
    rng, scorer, answered = random.Random(1), scorer_of(predictor), 0
    letters = b'{}[]",:\\/ 0019-+.eEuUdDnN\0\n\x7f\x80\xa0\xbf\xc0\xc2\xe0\xed\xf0\xf4\xff'
    for body in (any_body(rng) for _ in range(500)):
        assert not any(scorer.answer(body[:end]) for end in rng.sample(range(len(body)), 10))
        for _ in range(40):
            at, new = rng.randrange(len(body) + 1), bytes(rng.choices(letters, k=rng.randrange(2)))
            damaged = body[:at] + new + body[at + rng.randrange(2) :]
            answered += damaged != body and is_answered(predictor, scorer, damaged)
    assert answered > 500


def with_value(name, text):
    rest = {"id": 1, TAG: 1, "bag": [], "x": 0, "pair": None} | {name: "@"}
    return json.dumps({"shared": rest}).encode().replace(b'"@"', text)


def test_numbers_are_rounded_as_python_rounds_them(predictor):
    """Just either side of halfway between two floats, the last digit settles the score."""
    rng, scorer = random.Random(2), scorer_of(predictor)
    for _ in range(500):
        (bits,) = struct.unpack("q", struct.pack("d", float(np.float32(rng.uniform(-9, 9)))))
        (value,) = struct.unpack("d", struct.pack("q", bits + 2**28 + rng.randrange(-1, 2)))
        for form in ("%r", "%.16e", "%.30f", "%.3E"):
            assert is_answered(predictor, scorer, with_value("x", (form % value).encode()))


@pytest.mark.parametrize(
    ("name", "texts", "answered"),
    [
        ("id", rb'-0 -0.0 7e0 70E-1 1e+7 "\/" "\u00FC" "\uD83D\ude00" [1,7]', True),
        ("other", b"01 -01 - +1 1. 1.e1 .5 1e 1e+ 0x1 1e999 -NaN nul True Infinity {} [1,]", False),
        ("id", b"18446744073709551616 -9223372036854775809 100000000000000000001 0.5", False),
        ("other", rb'"\ud83d" "\ude00\ud83d" "\ud83dx" "\u12" "\u+123" "\x" "\"', False),
        (
            "other",
            b'"\xc0\x80" "\xe0\x9f\xbf" "\xed\xa0\x80" "\xf4\x90\x80\x80" "\xc3" "\1"',
            False,
        ),
        ("id", b'1,"id":1 1},"shared":{ 1},"rows":[{"id":1}],"output":{', False),
    ],
)
def test_spellings(predictor, name, texts, answered):
    for text in texts.split():
        assert is_answered(predictor, scorer_of(predictor), with_value(name, text)) == answered, (
            text
        )


def test_what_is_past_a_limit_is_left_to_python(predictor):
    def answered(limits, rows, **more):
        shared = {TAG: 1, "bag": [], "x": 0, "pair": None} | more
        body = json.dumps({"rows": rows, "shared": shared}).encode()
        return is_answered(predictor, scorer_of(predictor, limits), body)

    for form in (lambda n: [{"id": 1}] * n, lambda n: {"id": [1] * n}):
        assert answered(LIMITS, form(100)) and not answered(LIMITS, form(101))
        few = 1000, 30_000, 1000
        assert answered(few, form(100), bag=[1] * 290) and not answered(
            few, form(100), bag=[1] * 301
        )
        assert not answered(few, form(100), other="x" * 8 * 301)
    assert answered((100, 10**6, 14), [{"id": 1}] * 10)
    assert not answered((100, 10**6, 13), [{"id": 1}] * 10)
    assert not answered(LIMITS, [{"id": 1}], **dict.fromkeys(map(str, range(10_001))))
