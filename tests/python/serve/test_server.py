"""The server's answers and refusals, by plain JSON and by Triton's own client."""

import gzip
import http.client
import json
import random
import socket
import zlib

import grpc
import numpy as np
import pyarrow as pa
import pytest
import tritonclient.grpc
import tritonclient.http
from numpy.testing import assert_array_equal
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import embertide as et
from embertide import features
from servers import serving

MAX_BODY, MAX_ROWS = 3_000_000, 5000
INFER = "/v2/models/ctr%20v2/infer"
# Neighbours that a double cannot tell apart.
ITEMS = np.array([2**63 + n for n in range(-10, 10)] + [2**64 - 2, 2**53 + 1, 5], np.uint64)


def make_rows(count, seed):
    rng = np.random.default_rng(seed)
    item, lengths = rng.integers(0, len(ITEMS), count), rng.integers(0, 4, count)
    return pa.table(
        {
            "click": rng.random(count) < 0.5 + np.sin(item) / 3,
            "user": [f"ü{n}" for n in rng.integers(0, 20 + 20 * seed, count)],
            "item": ITEMS[item],
            "seen": [rng.integers(0, 9, size).tolist() for size in lengths],
            "price": pa.array(rng.integers(0, 64, count) / 8, pa.float32()),
            "taste": (rng.integers(-8, 8, (count, 3)) / 8).tolist(),
            "shop": [{"city": int(n)} for n in rng.integers(0, 5, count)],
        }
    )


TABLE = make_rows(60, 1)
NESTED, ROWS = TABLE.to_pylist(), TABLE.flatten().to_pylist()


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    ids = [features.Ids(name) for name in ("user", "item", "seen", "shop.city")]
    numbers = [features.Number("price"), features.Number("taste", width=3)]
    data = et.Dataset(make_rows(2000, 0), "click", 100, features=ids + numbers)
    model = et.models.DCN(data.schema, 4, [8], optimizer=et.Adam(0.03), threads=1)
    model.fit(data, verbose=False)
    model.export(folder := tmp_path_factory.mktemp("server") / "export")
    assert model.predict(TABLE).std() > 0.05
    return et.Predictor(folder), folder


@pytest.fixture(scope="module")
def wanted(predictor):
    return predictor[0].predict(TABLE)


@pytest.fixture(scope="module")
def server(predictor):
    flags = ["--grpc-port", 0, "--name", "ctr v2", "--max-body", MAX_BODY, "--max-rows", MAX_ROWS]
    with serving(predictor[1], *flags, token="s3cret") as server:
        yield server
        assert server.metrics()["errors_total", "server"] == 0


def scores(server, body, headers=None):
    return np.array(server.get("/predict", body, headers)["scores"], np.float32)


def test_every_form_of_json_scores_as_the_predictor_does(server, wanted):
    as_text = [row | {"item": str(row["item"])} for row in ROWS]
    shouted = [{name.upper(): value for name, value in row.items()} for row in ROWS]
    odd = [row | {'a "b"\\\n': 1} for row in ROWS]
    for rows in (ROWS, NESTED, as_text, shouted, odd, TABLE.to_pydict()):
        assert_array_equal(scores(server, {"rows": rows}), wanted)
    text = json.dumps({"rows": ROWS}, ensure_ascii=False)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert_array_equal(scores(server, text.encode(encoding)), wanted)
    for name, pack in {"gzip": gzip.compress, "deflate": zlib.compress}.items():
        assert_array_equal(scores(server, pack(text.encode()), {"content-encoding": name}), wanted)
    assert_array_equal(scores(server, iter([text[:9].encode(), text[9:].encode()])), wanted)


def test_bodies_that_come_with_their_headers_or_after_them(server, wanted):
    def request(row):
        body = json.dumps({"shared": row}).encode()
        head = b"POST /predict HTTP/1.1\r\nauthorization: Bearer s3cret\r\ncontent-length: %d\r\n"
        return head % len(body), body

    def score():
        assert b" 200 " in answers.readline()
        length = int(http.client.parse_headers(answers)["content-length"])
        return json.loads(answers.read(length))["scores"][0]

    with socket.create_connection(server.address.split(":"), timeout=60) as connection:
        answers = connection.makefile("rb")
        connection.sendall(b"".join(b"\r\n".join(request(row)) for row in ROWS[:3]))
        assert [score() for _ in range(3)] == wanted[:3].tolist()
        head, body = request(ROWS[3])
        connection.sendall(head + b"expect: 100-continue\r\n\r\n")
        assert b" 100 " in answers.readline() + answers.readline()
        connection.sendall(body)
        assert score() == wanted[3]


def test_an_offer_to_upgrade_is_passed_over(server, wanted):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "HTTP2-Settings": "", "Upgrade": "h2c"}
    assert_array_equal(scores(server, {"rows": ROWS}, offer), wanted)


def test_shared_and_missing_values(server, predictor, wanted):
    shared = {name: value for name, value in ROWS[0].items() if name not in ("item", "price")}
    rows = [{"item": item, "price": 1} for item in ITEMS.tolist()]
    found = scores(server, {"rows": rows, "shared": shared})
    assert_array_equal(found, predictor[0].predict({"item": ITEMS, "price": 1}, shared))
    assert len(set(found)) == len(ITEMS)
    rows = [{"item": 5, "price": float("nan")}, {"item": None, "price": 2}, {"item": 5}]
    found = scores(server, {"rows": rows, "shared": shared})
    assert_array_equal(found, predictor[0].predict(rows, shared))
    assert_array_equal(scores(server, {"shared": ROWS[0]}), wanted[:1])
    assert_array_equal(scores(server, {"rows": [{}] * 3, "shared": ROWS[0]}), wanted[[0, 0, 0]])
    assert_array_equal(scores(server, {"rows": ROWS[1] | {"seen": None, "taste": None}}).shape, [1])
    assert server.get("/predict", {"rows": []})["scores"] == []


def arrays(padded=False):
    seen = TABLE["seen"].to_pylist()
    return {
        "user": np.array(TABLE["user"].to_pylist(), object),
        "item": TABLE["item"].to_numpy()[:, None],
        "seen": np.array([[*x, 7, 7, 7][:3] for x in seen] if padded else sum(seen, []), np.int16),  # noqa: RUF017
        "seen.lengths": np.array(list(map(len, seen)), np.int32),
        "price": TABLE["price"].to_numpy().astype(np.float16),
        "taste": np.array(TABLE["taste"].to_pylist(), np.float32),
        "shop.city": np.array([row["shop.city"] for row in ROWS], np.uint8),
    }


def inputs_of(protocol, columns, **options):
    made = []
    for name, values in columns.items():
        made.append(protocol.InferInput(name, values.shape, np_to_triton_dtype(values.dtype)))
        made[-1].set_data_from_numpy(values, **options)
    return made


@pytest.fixture(params=[tritonclient.http, tritonclient.grpc], ids=["http", "grpc"])
def triton(request, server):
    address = server.address if request.param is tritonclient.http else server.grpc_address
    with request.param.InferenceServerClient(address) as client:
        yield request.param, client


def test_tritons_client_gets_the_predictors_scores(triton, server, predictor, wanted):
    protocol, client = triton
    over_http = protocol is tritonclient.http
    revision = server.get("/predict", {"rows": []})["revision"]
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("ctr v2", headers=server.headers) and not client.is_model_ready(
        "no", headers=server.headers
    )
    as_json = {} if over_http else {"as_json": True}
    assert (
        "binary_tensor_data"
        in client.get_server_metadata(headers=server.headers, **as_json)["extensions"]
    )
    metadata = client.get_model_metadata("ctr v2", headers=server.headers, **as_json)
    assert metadata["versions"] == [revision]
    assert {
        each["name"]: (each["datatype"], *map(int, each["shape"]))
        for each in metadata["inputs"] + metadata["outputs"]
    } == {
        "user": ("BYTES", -1),
        "item": ("INT64", -1),
        "shop.city": ("INT64", -1),
        "seen": ("INT64", -1, -1),
        "price": ("FP32", -1),
        "taste": ("FP32", -1, 3),
        "score": ("FP32", -1),
    }
    packing = "request_compression_algorithm" if over_http else "compression_algorithm"
    for padded, options in [
        (False, {}),
        (True, {packing: "gzip", "model_version": revision}),
        (True, {packing: "deflate", "outputs": [protocol.InferRequestedOutput("score")]}),
    ]:
        inputs = inputs_of(protocol, arrays(padded))
        result = client.infer(
            "ctr v2", inputs, request_id="r7", priority=1, headers=server.headers, **options
        )
        assert_array_equal(result.as_numpy("score"), wanted)
        answer = result.get_response(**as_json)
        assert (answer["id"], answer["model_version"]) == ("r7", revision)
    one_user = {name: values[:1] for name, values in arrays(True).items()} | {"item": ITEMS}
    shared = {name: value for name, value in ROWS[0].items() if name != "item"}
    assert_array_equal(
        client.infer("ctr v2", inputs_of(protocol, one_user), headers=server.headers).as_numpy(
            "score"
        ),
        predictor[0].predict({"item": ITEMS}, shared),
    )


def test_tensors_as_json_and_as_typed_contents(server, wanted):
    columns, protocol = arrays(), tritonclient.http
    binary = inputs_of(protocol, {"price": columns.pop("price")})
    with protocol.InferenceServerClient(server.address) as client:
        result = client.infer(
            "ctr v2",
            inputs_of(protocol, columns, binary_data=False) + binary,
            outputs=[protocol.InferRequestedOutput("score", binary_data=False)],
            headers=server.headers,
        )
    assert result.get_output("score")["data"] == wanted.tolist()
    request = service_pb2.ModelInferRequest(model_name="ctr v2")
    columns |= {"price": TABLE["price"].to_numpy().astype(float)}
    fields = {"O": "bytes", "L": "uint64", "h": "int", "i": "int", "B": "uint", "f": "fp32"}
    for name, values in columns.items():
        listed = [x.encode() if isinstance(x, str) else x for x in values.ravel().tolist()]
        contents = {f"{fields.get(values.dtype.char, 'fp64')}_contents": listed}
        kind = np_to_triton_dtype(values.dtype)
        request.inputs.add(name=name, datatype=kind, shape=values.shape, contents=contents)
    with grpc.insecure_channel(server.grpc_address) as channel:
        metadata = list(server.headers.items())
        answer = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(
            request, metadata=metadata
        )
        assert answer.raw_output_contents == [wanted.tobytes()]
        with pytest.raises(grpc.RpcError, match="not this method's request"):
            channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(
                b"\xff\xff", metadata=metadata
            )


def test_tritons_client_is_told_why_it_is_refused(triton, server):
    protocol, client = triton
    over_http = protocol is tritonclient.http
    packed = {"request_compression_algorithm" if over_http else "compression_algorithm": "gzip"}
    bad = ("400", "INVALID_ARGUMENT")
    for statuses, cause, columns, options in [
        (("401", "UNAUTHENTICATED"), "token", {}, {"headers": {}}),
        (("401", "UNAUTHENTICATED"), "token", {}, {"headers": {"authorization": "Bearer s3cre"}}),
        (("404", "NOT_FOUND"), "the one here is 'ctr v2'", {}, {"model_name": "model"}),
        (("404", "NOT_FOUND"), "version '9' is not served", {}, {"model_version": "9"}),
        (bad, "no output 'p'", {}, {"outputs": [protocol.InferRequestedOutput("p")]}),
        (bad, "classif", {}, {"outputs": [protocol.InferRequestedOutput("score", class_count=2)]}),
        (bad, "differ in their numbers of rows", {"item": ITEMS}, {}),
        (bad, "row 1, column 'item'", {"item": np.full(60, 0.5)}, {}),
        (bad, "does not fit", {"seen.lengths": np.full(60, 9)}, {}),
        (bad, "no column 'item'", {"item": None}, {}),
        (
            ("413", "RESOURCE_EXHAUSTED"),
            "--max-body|larger than max",
            {"x": np.zeros(10**6)},
            packed,
        ),
    ]:
        chosen = {name: x for name, x in (arrays() | columns).items() if x is not None}
        options = {"model_name": "ctr v2", "headers": server.headers} | options
        with pytest.raises(InferenceServerException, match=cause) as caught:
            client.infer(inputs=inputs_of(protocol, chosen), **options)
        assert caught.value.status().endswith(statuses)


def tensor(**changes):
    return {
        "inputs": [{"name": "item", "datatype": "INT8", "shape": [2], "data": [1, 2]} | changes]
    }


def framed(raw, **changes):
    text = json.dumps(tensor(data=None, parameters={"binary_data_size": len(raw)}, **changes))
    return text.encode() + raw, {"inference-header-content-length": str(len(text))}


def test_bfloat16_and_truth_values(server, predictor):
    rest = {"user": "BYTES", "item": "UINT64", "seen": "INT8", "taste": "FP32", "shop.city": "INT8"}
    for name, kind, raw, values in [
        ("price", "BF16", b"\xc0\x3f\x40\x40", [1.5, 3]),
        ("price", "BOOL", b"\x00\x01", [0, 1]),
    ]:
        inputs = [
            {"name": x, "datatype": rest[x], "shape": np.shape([row]), "data": [row]}
            for x, row in ROWS[0].items()
            if x in rest
        ]
        own = tensor(name=name, datatype=kind, data=None, parameters={"binary_data_size": len(raw)})
        text = json.dumps({"inputs": inputs + own["inputs"]}).encode()
        answer = server.get(INFER, text + raw, {"inference-header-content-length": len(text)})
        expected = predictor[0].predict({name: values}, {x: ROWS[0][x] for x in rest})
        assert answer["outputs"][0]["data"] == expected.tolist()


def nested(levels):
    return json.dumps({"shared": ROWS[0] | {"x": "@"}}).replace('"@"', "[" * levels + "]" * levels)


GZIP = {"content-encoding": "gzip"}
MISTAKES = {
    "not JSON": (400, "/predict", "{'rows': []}", None),
    "not JSON: Expecting value": (400, "/predict", "", None),
    "not JSON: 'utf-8' codec": (400, "/predict", b'{"shared": {"user": "\xff"}}', None),
    "must be a JSON object": (400, "/predict", "[]", None),
    "unknown field `row`": (400, "/predict", {"row": ROWS}, None),
    "got `str` - at `$.rows`": (400, "/predict", {"rows": "logs.csv"}, None),
    "got `str` - at `$.allowed`": (400, "/recommend", {"allowed": "items.csv"}, None),
    "at `$.rows[0]`": (400, "/predict", {"rows": [1]}, None),
    "no column": (400, "/predict", {"rows": [{"item": 1}]}, None),
    "row 2, column 'price'": (400, "/predict", {"rows": [ROWS[0], {"price": "dear"}]}, None),
    "both shared and not": (400, "/predict", {"rows": ROWS, "shared": {"item": 1}}, None),
    "differ in length": (400, "/predict", {"rows": {"item": [1], "price": [1, 2]}}, None),
    "'lift'": (400, "/predict", {"rows": ROWS, "output": "lift"}, None),
    "limit of 32 levels": (400, "/predict", nested(31), None),
    "nested beyond": (400, "/predict", nested(100_000), None),
    "--max-rows": (413, "/predict", {"rows": [{"item": 1}] * (MAX_ROWS + 1)}, None),
    "the body's bytes": (413, "/predict", " " * (MAX_BODY + 1), None),
    "--max-body": (413, "/predict", [b" " * 1_000_000] * 4, None),
    "the inflated body's": (413, "/predict", gzip.compress(b" " * 10 * MAX_BODY), GZIP),
    "arrays and objects": (413, "/predict", "[" * 2_000_001, None),
    "columns are past": (413, "/predict", {"shared": dict.fromkeys(range(10_001))}, None),
    "25,000,000 values": (413, "/predict", {"rows": [{"a": {n: 1}} for n in range(5000)]}, None),
    "20,000,000 values": (
        413,
        "/predict",
        {"rows": [{}] * 5000, "shared": {"a": [1] * 4000}},
        None,
    ),
    "not gzip data": (400, "/predict", "{}", GZIP),
    "not one whole gzip": (400, "/predict", gzip.compress(b"{}")[:-3], GZIP),
    "may be gzip or deflate": (415, "/predict", "{}", {"content-encoding": "br"}),
    "takes POST": (405, "/predict", None, None),
    "no route": (404, "/v1/models", None, None),
    "Bearer TOKEN": (401, "/metrics", None, {"authorization": "Basic s3cret"}),
    "missing required field `inputs`": (400, INFER, {}, None),
    "unknown datatype": (400, INFER, tensor(datatype="INT7"), None),
    "has 2 values, but the shape [3]": (400, INFER, tensor(shape=[3]), None),
    "cannot have the shape": (400, INFER, tensor(shape=[2, -1, -1]), None),
    "1,000,000,000,000 rows": (413, INFER, tensor(shape=[10**12, 0]), None),
    "2,000,000,000,000 values": (413, INFER, tensor(shape=[2, 10**12]), None),
    "a value of type float": (400, INFER, tensor(data=[1, 2.5]), None),
    "beyond the range of INT8": (400, INFER, tensor(data=[1, 128]), None),
    "unequal length": (400, INFER, tensor(shape=[2, 2], data=[[1], [2, 3, 4]]), None),
    "given twice": (400, INFER, {"inputs": tensor()["inputs"] * 2}, None),
    "holds lists": (400, INFER, tensor(name="seen"), None),
    "one of data and": (400, INFER, tensor(data=None), None),
    "has 3 bytes, not 2": (400, INFER, *framed(b"abc")),
    "does not hold 2 strings": (400, INFER, *framed(b"\xff\xff\xff\xffa", datatype="BYTES")),
    "bytes follow the JSON": (400, INFER, framed(b"ab")[0] + b"c", framed(b"ab")[1]),
    "within the body": (400, INFER, "{}", {"inference-header-content-length": "3"}),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_refused_with_its_cause(server, cause):
    wanted_status, *request = MISTAKES[cause]
    status, answer = server.call(*request)
    assert cause in answer["error"]
    assert status == wanted_status


def test_a_large_request_and_one_row_too_many(server, wanted):
    rows = (ROWS * 84)[: MAX_ROWS + 1]
    assert_array_equal(scores(server, {"rows": rows[:-1]}), np.tile(wanted, 84)[:MAX_ROWS])
    assert server.call("/predict", {"rows": rows})[0] == 413


def test_what_is_just_within_the_limits_is_answered(server, wanted):
    assert_array_equal(scores(server, nested(30).ljust(MAX_BODY)), wanted[:1])
    assert len(scores(server, {"rows": [{}] * MAX_ROWS, "shared": ROWS[0]})) == MAX_ROWS


def test_endless_headers_are_cut_off(server):
    with socket.create_connection(server.address.split(":"), timeout=60) as connection:
        connection.sendall(b"GET /v2 HTTP/1.1\r\nx: ".ljust(65_537, b"x"))
        assert b"past the limit of 65,536 bytes" in connection.makefile("rb").read()


def any_json(rng):
    if (kind := rng.random()) < 0.2:
        return [any_json(rng) for _ in range(rng.randrange(4))]
    ends = [2**63, 2**64 - 1, 2**64, -(2**63) - 1, 10**400, 1e300, float("nan"), float("inf")]
    plain = [None, True, 3, -1, 2.0, 0.5, "", "3", "ü3", "\ud800"]
    return {"city": any_json(rng)} if kind < 0.3 else rng.choice(ends + plain)


def test_any_values_give_the_predictors_scores_or_its_refusal(server, predictor):
    rng, statuses = random.Random(0), []
    for _ in range(250):
        rows = [dict(row) for row in rng.choice([ROWS, NESTED])[:3]]
        name = rng.choice([*rows[0]])
        for row in rng.sample(rows, rng.randrange(1, 4)):
            row[name] = any_json(rng)
        status, answer = server.call("/predict", {"rows": rows})
        statuses.append(status)
        try:
            expected = predictor[0].predict(rows)
        except (ValueError, TypeError, OverflowError, pa.ArrowException):
            assert status == 400, rows
        else:
            assert answer.get("scores") == expected.tolist(), rows
    assert min(map(statuses.count, (200, 400))) > 50


def test_metrics_count_what_was_asked(server, wanted):
    before = server.metrics()
    for row in ROWS:  # the smallest requests count too
        server.get("/predict", {"rows": [row]})
    server.call("/predict", "?")
    after = server.metrics()
    rise = {key: value - before.get(key, 0) for key, value in after.items()}
    assert rise["requests_total", "http", "predict", "200"] == rise["rows_total",] == 60
    assert rise["requests_total", "http", "predict", "400"] == rise["errors_total", "request"] == 1
    assert rise["request_seconds_count", "http", "predict"] == 61
    assert rise["ids_total", "seen"] == sum(len(row["seen"]) for row in ROWS)
    strangers = sum(int(row["user"][1:]) >= 20 for row in ROWS)
    assert rise["unknown_ids_total", "user"] == strangers > 10
    assert rise["unknown_ids_total", "item"] == 0
    assert 0 < after["unknown_id_share", "user"] < 1
    assert rise["score_bucket", "0.5", "click"] == (wanted <= 0.5).sum()
    assert rise["score_sum", "click"] == pytest.approx(wanted.sum())
    assert after["revision_info", server.get("/predict", {"rows": []})["revision"]] == 1
    assert 0 < after["revision_age_seconds",] < 3600
