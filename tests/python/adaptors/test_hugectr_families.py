"""A script for each family of HugeCTR's samples learns, and does what its PyTorch twin does."""

import json
import os
import runpy
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
import embertide.hugectr as hugectr
from embertide.hugectr._settings import note
from hugectr_models import DENSE, SPREAD, add_layers, build, empty_model, write_data
from hugectr_twin import Twin, read_rows

SCRIPTS = Path(__file__).resolve().parents[3] / "examples" / "hugectr_families"
FAMILIES = sorted(each.stem for each in SCRIPTS.glob("*.py") if each.stem != "common")
BATCH = 640
OFFSET = ("wide_deep", "ncf", "mmoe", "dlrm_raw", "dlrm_cluster")  # keys by their slots
SGD = hugectr.CreateOptimizer(hugectr.Optimizer_t.SGD)


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Runs one, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(SCRIPTS)
    note._said.clear()
    return lambda name: runpy.run_path(SCRIPTS / f"{name}.py")


def inputs_of(name, run):
    """The first batch of the test data, as the network should get it."""
    rows = run["sets"]["test"]
    offsets = np.cumsum([0, *run["SIZES"]]) if name in OFFSET else [0] * len(rows.ids)
    keys = [ids[:BATCH] + at for ids, at in zip(rows.ids, offsets, strict=False)]
    dense = rows.dense[:BATCH]
    dense = np.log1p(dense) if name.startswith("dlrm") else dense if name == "bst" else dense / 5
    return rows.labels[:BATCH].astype(float), dense, keys


def loaded(graph, prefix, reader, optimizer=SGD, **solver):
    model = hugectr.Model(hugectr.CreateSolver(**solver), reader, optimizer)
    model.construct_from_json(graph)
    model.compile()
    model.load_dense_weights(f"{prefix}_dense_0.model")
    model.load_sparse_weights(sorted(Path(prefix).parent.glob(f"{prefix}?_sparse_0.model")))
    return model


def assert_like_twin(model, reader, source, labels, dense, keys, weights=(1.0,), **solver):
    """In its scores, and after a step of SGD at a rate of 1 in each weight's gradient."""
    model.graph_to_json("graph.json")
    model.save_params_to_files("before")
    graph = json.loads(Path("graph.json").read_text())
    twin = Twin(graph, "before")
    logits = twin.logits(dense, keys)
    scores = model.predict(source)[: len(labels)].reshape(labels.shape)
    assert scores.std() > 0.005
    assert_allclose(scores, logits.sigmoid().detach(), atol=2e-4)

    for each in graph["layers"]:
        each.update({"optimizer": SGD.to_json()} if "optimizer" in each else {})
    Path("graph.json").write_text(json.dumps(graph))
    reader.num_samples = 0
    other = loaded("graph.json", "before", reader, batchsize=len(labels), lr=1, **solver)
    other.set_source(source, source)
    other.fit(max_iter=1)
    other.save_params_to_files("after")
    losses = torch.nn.functional.binary_cross_entropy_with_logits(
        logits, torch.tensor(labels), reduction="none"
    )
    (losses.mean(0) @ torch.tensor(weights, dtype=torch.float64)).backward()
    pairs = [(twin.dense, np.fromfile("after_dense_0.model", "<f4"))]
    for i, table in enumerate(twin.tables.values()):
        pairs.append((table, read_rows(f"after{i}_sparse_0.model", table.shape[-1])))
    for before, after in pairs:
        assert before.grad.abs().max() > 1e-4
        assert_allclose(before.detach().numpy() - after, before.grad, atol=1e-5, rtol=2e-3)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_familys_script_learns_and_agrees_with_pytorch(name, script):
    run = script(name)
    model = run["model"]
    assert dict(model.get_eval_metrics())["AUC"] > 0.8
    weights = (0.7, 0.3) if name == "mmoe" else (1.0,)
    wide = {"i64_input_key": run["solver"].i64_input_key}
    assert_like_twin(model, run["reader"], run["test"], *inputs_of(name, run), weights, **wide)


# What no script has: other shapes, and other numbers of inputs.
FORMS = {
    "attention between two lengths, without a mask": """
        Reshape rows queries leading_dim=8 time_step=3
        InnerProduct rows keys num_output=8
        MultiHeadAttention queries,keys,keys mixed num_attention_heads=2
        Reshape mixed x leading_dim=24
        """,
    "a mask of two lengths that are not whole": """
        Slice dense first,second ranges=[(0,1),(1,2)]
        SequenceMask first,second mask max_sequence_len_from=3 max_sequence_len_to=4
        Reshape rows queries leading_dim=8 time_step=3
        InnerProduct rows keys num_output=8
        MultiHeadAttention queries,keys,keys,mask mixed
        Reshape mixed x leading_dim=24
        """,
    "several rows a sample": """
        LayerNorm rows spread
        Reshape spread each leading_dim=6
        Scale each twice axis=1 factor=2
        Scale twice wide axis=0 factor=3
        MLP wide deep num_outputs=[7,5] biases=[True,False]
        LayerNorm deep normal eps=0.1
        Softmax normal shares
        ElementwiseMultiply shares,deep,normal product
        ReduceSum product sums axis=1
        Reshape sums x leading_dim=8
        """,
    "layers that no loss depends on": """
        Reshape rows flat leading_dim=24
        InnerProduct flat x num_output=5
        ReLU x forgotten
        InnerProduct dense aside num_output=2
        Slice aside left,right ranges=[(0,1),(1,2)]
        """,
    "the earlier name of a product": """
        Reshape rows flat leading_dim=24
        InnerProduct dense factors num_output=24
        DotProduct flat,factors x
        """,
    "several matrices a sample": """
        Reshape rows cubes leading_dim=3 time_step=4
        ReduceMean cubes across axis=2
        ReduceSum cubes down axis=1
        Concat cubes,across wider axis=2
        Concat down,cubes taller axis=1
        Reshape wider a leading_dim=32
        Reshape taller b leading_dim=30
        LayerNorm b normal
        Concat a,normal x
        """,
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_of_the_layers_agree_with_pytorch(form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lists = write_data(Path("data"), num_files=1)  # the rows follow from the path
    model = empty_model(lists, lr=0.05)
    sparse = [hugectr.DataReaderSparseParam("ids", 1, True, 4)]
    model.add(hugectr.Input(1, "label", DENSE, "dense", sparse))
    model.add(hugectr.SparseEmbedding(SPREAD, 10, 6, "sum", "rows", "ids"))
    end = "InnerProduct x logit num_output=1\nBinaryCrossEntropyLoss logit,label loss"
    add_layers(model, FORMS[form] + end)
    model.compile()
    model.fit(max_iter=5)
    [batch] = et.Dataset(lists[0], shuffle=False).batches(schema=model.native.schema)
    keys = [batch.keys(name)[:, None] for name in model.native.schema.sparse]
    assert_like_twin(model, model._reader, lists[0], batch.labels.astype(float), batch.dense, keys)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("Sub rows,dense x", r"one shape, not \(batch, 4, 6\) and \(batch, 3\)"),
        ("Concat rows,dense x axis=2", "cannot join"),
        ("Reshape rows x leading_dim=6 time_step=3", "time_step x leading_dim must divide"),
        ("Scale dense x axis=0 factor=1.5", "a whole factor"),
        ("MatrixMultiply rows,rows x", r"\(batch, m, n\) and \(batch, n, k\)"),
        ("MultiHeadAttention rows,rows,rows x num_attention_heads=4", "4 heads do not divide 6"),
        ("MultiHeadAttention rows,rows x", "at least 3 inputs, not 2"),
        ("SequenceMask dense,dense x", "two lengths"),
        ("FusedReshapeConcat rows,dense x,y", "the same two or more slots"),
        ("MLP dense x num_outputs=[2,1] biases=[True]", "as many activations and biases"),
        ("InnerProduct rows x num_output=1", r"one logit for each sample, not \(batch, 4, 1\)"),
    ],
)
def test_a_layer_that_does_not_fit_is_named(layers, message):
    model = empty_model(["train", "test"])
    sparse = [hugectr.DataReaderSparseParam("ids", 1, True, 4)]
    model.add(hugectr.Input(1, "label", DENSE, "dense", sparse))
    model.add(hugectr.SparseEmbedding(SPREAD, 10, 6, "sum", "rows", "ids"))
    add_layers(model, f"{layers}\nBinaryCrossEntropyLoss x,label loss")
    with pytest.raises(ValueError, match=f"layer .*{message}"):
        model.summary()


def test_the_hit_rate_is_the_share_of_clicks_among_scores_above_four_fifths(script):
    run = script("ncf")
    scores, clicks = run["model"].predict(run["test"]), run["sets"]["test"].labels[:, 0]
    assert dict(run["model"].get_eval_metrics())["HitRate"] == clicks[scores > 0.8].mean() < 1


def test_the_loss_of_several_labels_is_their_weighted_sum(script, caplog):
    run = script("mmoe")
    run["model"].graph_to_json("graph.json")
    run["model"].save_params_to_files("m")
    spec = {hugectr.MetricsType.AverageLoss: 0.0}
    model = loaded("graph.json", "m", run["reader"], metrics_spec=spec)
    scores, labels = model.predict(run["test"]), run["sets"]["test"].labels
    wanted = -np.log(np.where(labels, scores, 1 - scores)).mean(0) @ [0.7, 0.3]
    assert model.get_eval_metrics() == [("AverageLoss", pytest.approx(wanted, abs=1e-5))]
    assert caplog.text.count("the true gradient is used") == 2


def test_dice_scores_alike_after_a_load_and_leaves_the_model_as_it_was(script):
    run = script("din")
    model, rows = run["model"], Path("test/0.parquet")
    before, scores = model.native.predict(rows), model.predict(run["test"])
    assert_array_equal(model.native.predict(rows), before)
    model.graph_to_json("graph.json")
    model.save_params_to_files("m")
    other = loaded("graph.json", "m", run["reader"], batchsize_eval=BATCH)
    assert_array_equal(other.predict(run["test"]), scores)


def test_one_message_lists_the_arguments_without_effect(script, caplog):
    script("dlrm_cluster")
    [message] = [each for each in caplog.messages if "no effect" in each]
    assert message.split(": ")[1].split(", ") == [
        *("all_reduce_algo", "AsyncParam's threads and queues", "dense_layer_switches"),
        *("hybrid_embedding_param", "is_dlrm", "overlap_lr", "scaler", "use_mixed_precision"),
    ]


def test_callbacks_hear_of_each_evaluation_and_may_end_the_run(tmp_path):
    heard = []

    class Listener(hugectr.TrainingCallback):
        def on_training_start(self):
            heard.append("start")

        def on_eval_start(self, current_iter):
            heard.append(current_iter)

        def on_eval_end(self, current_iter, eval_results):
            heard.append([*eval_results])
            return current_iter == 7

        def on_training_end(self, current_iter):
            heard.append(f"end {current_iter}")

    model = build(empty_model(write_data(tmp_path), training_callbacks=[Listener()]), "dcn")
    model.compile()
    model.fit(max_iter=50, eval_interval=4)
    assert heard == ["start", 3, ["AUC"], 7, ["AUC"], "end 7"]


TWO_NODES = """
import runpy, sys
import common, numpy
from mpi4py import MPI

common.write_norm = lambda name, *_, **__: f"{name}/file_list.txt"
run = runpy.run_path(sys.argv[1])
model, rank = run["model"], MPI.COMM_WORLD.rank
assert 0 < len(model.native.store["wide_rows"]) < 40
scores = model.predict(run["test"])
model.fit(max_iter=5)
folders = [f"wide_deep{i}_sparse_200.model" for i in range(2)]
model.load_dense_weights("wide_deep_dense_200.model")
model.load_sparse_weights(folders)
model.load_sparse_optimizer_states([each.replace("_sparse", "_opt_sparse") for each in folders])
assert (model.predict(run["test"]) == scores).all()
model.save_params_to_files("again")
numpy.save(f"scores{rank}", scores)
"""


def test_a_script_for_two_nodes_trains_on_two_processes_as_on_one(script, tmp_path):
    run = script("wide_deep")
    alone = {i: read_rows(f"wide_deep{i}_sparse_200.model", dim) for i, dim in enumerate([1, 4])}
    mpiexec = Path(sysconfig.get_path("scripts"), "mpiexec")
    command = [mpiexec, "-n", "2", sys.executable, "-c", TWO_NODES, SCRIPTS / "wide_deep.py"]
    environment = os.environ | {"PYTHONPATH": str(SCRIPTS)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert (done.stdout.count("Iter: 200"), done.stderr.count("the cores of 2 processes")) == (1, 1)
    for rank in range(2):
        assert_allclose(np.load(f"scores{rank}.npy"), run["model"].predict(run["test"]), atol=2e-3)
    for i, rows in alone.items():
        saved = read_rows(f"wide_deep{i}_sparse_200.model", rows.shape[-1])
        assert_allclose(saved, rows, atol=2e-3)
        assert_array_equal(read_rows(f"again{i}_sparse_0.model", rows.shape[-1]), saved)
        states = (f"wide_deep{i}_opt_sparse_200.model", f"again{i}_opt_sparse_0.model")
        assert_array_equal(*(np.sort(np.fromfile(each, "<f4")) for each in states))
