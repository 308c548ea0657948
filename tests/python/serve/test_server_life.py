"""A server's start, its changes of revision under load, its queue and its end."""

import contextlib
import json
import shutil
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc

import embertide as et
from embertide._serve.server import http_routes, running, service
from helpers import wait_for
from servers import serving

ROWS = {"id": list(range(300))}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Five revisions, each as an export and as a delta, and their scores of two labels."""
    folder, scores = tmp_path_factory.mktemp("history"), {}
    ids = np.arange(300)
    labels = ["y", et.features.Label("spend", task="regression")]
    data = et.Dataset({"id": ids, "y": ids % 2, "spend": ids * 1.5}, labels, 50, sparse="id")
    model = et.models.MLP(data.schema, 4, [8], threads=1)
    for number in range(1, 6):
        model.fit(data, epochs=1, verbose=False)
        model.save(folder / "model")
        et.export(folder / "model", folder / f"{number}-export")
        if number > 1:
            before = folder / f"{number - 1}-export"
            et.export(folder / "model", folder / f"{number}-delta", since=before)
        scores[number] = et.Predictor(folder / f"{number}-export").predict(ROWS).tolist()
    return folder, scores


def number_of(revision):
    return int(revision.partition("-")[0])


def by_http(server):
    answer = server.get("/predict", {"rows": ROWS})
    assert answer["outputs"] == ["y", "spend"]
    return number_of(answer["revision"]), answer["scores"]


def by_grpc(server):
    ids = tritonclient.grpc.InferInput("id", [300], "INT64")
    ids.set_data_from_numpy(np.array(ROWS["id"]))
    with tritonclient.grpc.InferenceServerClient(server.grpc_address) as client:
        result = client.infer("model", [ids])
    return number_of(result.get_response().model_version), result.as_numpy("score").tolist()


def test_revisions_change_under_load_and_each_answer_is_of_the_one_it_names(history, tmp_path):
    (source, scores), done = history, threading.Event()
    (live := tmp_path / "live").mkdir()

    def put(name, damaged=False):
        draft = shutil.copytree(source / name, tmp_path / name)
        if damaged:
            largest = max(draft.glob("*.blob"), key=lambda path: path.stat().st_size)
            largest.write_bytes(bytes(byte ^ 1 for byte in largest.read_bytes()))
        draft.rename(live / name)

    def load(ask):
        while not done.is_set():
            number, found = ask(server)
            assert found == scores[number]
            seen[ask].append(number)

    def reach(number):
        wait_for(lambda: any(x.done() for x in jobs) or all(x[-1] == number for x in seen.values()))

    seen = {by_http: [1], by_grpc: [1]}
    with serving(live, "--grpc-port", 0) as server, ThreadPoolExecutor() as pool:
        assert server.call("/v2/health/live")[0] == 200
        assert server.call("/v2/health/ready")[0] == 503
        assert server.call("/predict", {}) == (503, {"error": "no model has been published yet"})
        put("1-export")
        wait_for(lambda: server.call("/v2/health/ready")[0] == 200)
        jobs = [pool.submit(load, ask) for ask in seen]
        try:
            put("2-delta")
            reach(2)
            put("3-delta", damaged=True)
            wait_for(lambda: server.metrics()["refused_revisions_total",] == 1)
            assert "refused" in server.log and "3-delta" in server.log
            assert by_http(server)[0] == 2
            put("4-export")
            reach(4)
            put("5-delta")
            reach(5)
            (live / "pinned").write_text("2\n")
            reach(2)
            (live / "pinned").unlink()
            reach(5)
        finally:
            done.set()
        for job in jobs:
            job.result()
        metrics = server.metrics()
        assert metrics["ids_total", "id"] > 0
        assert metrics["score_bucket", "1.0", "y"] == metrics["rows_total",]
        assert metrics["score_bucket", "500.0", "spend"] == metrics["rows_total",]
    with serving(live) as server:
        assert by_http(server) == (5, scores[5])


def test_sigterm_lets_a_request_that_has_begun_finish(history):
    with serving(history[0] / "1-export") as server, server.connect() as connection:
        body = json.dumps({"rows": ROWS}).encode()
        connection.request("POST", "/predict", body[:9], {"content-length": len(body)})
        server.get("/v2/health/ready")
        server.process.terminate()

        def refuses():
            with contextlib.suppress(ConnectionError):
                return not server.call("/v2/health/live")
            return True

        wait_for(refuses)
        connection.send(body[9:])
        answer = json.load(connection.getresponse())
        assert answer["scores"] == history[1][1]
        result = json.loads(server.process.communicate(timeout=60)[0])
        assert server.process.returncode == 0
        assert (result["errors"], result["revision"]) == (0, answer["revision"])


@contextlib.contextmanager
def in_this_process(folder, capsys, **options):
    """Gives a function that posts to it."""
    stop, said = threading.Event(), []
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(et.serve, folder, port=0, stop=stop, **options)
        try:
            wait_for(lambda: said.append(capsys.readouterr().err) or "listening" in "".join(said))
            address = "127.0.0.1", int("".join(said).rpartition(":")[2])

            # In capitals, the name needs Python's reader.
            def post(body=b'{"shared": {"ID": 1}}', length=None):
                connection = socket.create_connection(address, timeout=60)
                head = b"POST /predict HTTP/1.0\r\ncontent-length: %d\r\n\r\n"
                connection.sendall(head % (length or len(body)) + body)
                with connection:
                    return connection.makefile("rb")

            yield post
        finally:
            stop.set()
        job.result()


def test_a_full_queue_is_refused_at_once_and_then_served(history, capsys, monkeypatch):
    predict, entered, gate = et.Predictor.predict, threading.Event(), threading.Event()

    def held_up(*arguments, **options):
        entered.set()
        assert gate.wait(60)
        return predict(*arguments, **options)

    monkeypatch.setattr(et.Predictor, "predict", held_up)
    options = {"threads": 1, "max_queue": 2, "max_body": 100}
    with in_this_process(history[0] / "1-export", capsys, **options) as post:
        answers = [post()]
        assert entered.wait(60)
        answers += [post(), post()]
        refused = post().read()
        gate.set()
        assert b" 503 " in refused and b"limit of 2 (--max-queue)" in refused
        assert all(b" 200 " in each.read() for each in [*answers])
        unfinished = [post(b" " * 99, 100) for _ in range(16)]
        assert b"limit of 1,600 bytes" in post().read()
        for each in unfinished:
            each.close()
        wait_for(lambda: b" 200 " in post().read())


def test_a_body_that_stalls_is_refused(history, capsys, monkeypatch):
    monkeypatch.setattr(http_routes, "BODY_SECONDS", 0.1)
    with in_this_process(history[0] / "1-export", capsys) as post:
        assert b" 408 " in post(b"{", 2).read()


def test_it_warns_if_it_is_open_to_a_network_without_a_token(
    history, tmp_path, caplog, monkeypatch
):
    """The test keeps to loopback, under another name."""

    class Disguised(socket.socket):
        def getsockname(self):
            return "0.0.0.0", super().getsockname()[1]

    (token := tmp_path / "token").write_bytes("s3cret\r\n".encode("utf-16"))
    (stop := threading.Event()).set()
    et.serve(history[0] / "1-export", port=0, stop=stop)
    assert not caplog.text
    monkeypatch.setattr(
        running,
        "_listening",
        lambda *_: Disguised(fileno=socket.create_server(("127.0.0.1", 0)).detach()),
    )
    et.serve(history[0] / "1-export", stop=stop, token_file=token)
    assert not caplog.text
    et.serve(history[0] / "1-export", stop=stop)
    assert "give --token-file" in caplog.text


def test_a_server_that_cannot_start_says_why(history, tmp_path, monkeypatch):
    export = history[0] / "1-export"
    monkeypatch.setattr(service, "FOLDER_SECONDS", 0)
    (tmp_path / "empty").write_text("\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for cause, folder, options in [
            ("does not exist", tmp_path / "absent", {}),
            ("other files such as 'empty'", tmp_path, {}),
            ("give a local folder", tmp_path / "empty", {}),
            ("give a local folder", "s3://bucket/live", {}),
            ("export", history[0] / "model", {}),
            ("must hold one token", export, {"token_file": tmp_path / "empty"}),
            ("cannot hold '/'", export, {"name": "a/b"}),
            (f"port {port} of 127.0.0.1: Address already in use", export, {"port": port}),
            (f"port {port} of 127.0.0.1: Address already in use", export, {"grpc_port": port}),
        ]:
            with pytest.raises((ValueError, OSError), match=cause):
                et.serve(folder, **{"port": 0} | options)
    monkeypatch.setitem(sys.modules, "uvloop", None)
    with pytest.raises(RuntimeError, match=r"pip install 'embertide\[serve\]'"):
        et.serve(export, port=0)
