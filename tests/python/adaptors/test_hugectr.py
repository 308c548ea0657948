import json
import os
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
import embertide.hugectr as hugectr
from embertide.hugectr import tools
from embertide.hugectr._optimizer import STATE_FILES
from embertide.hugectr._settings import note
from helpers import folder_bytes, run_json
from hugectr_models import (
    DENSE,
    DIM,
    LOCAL,
    MODELS,
    OFFSETS,
    PARQUET,
    SLOTS,
    SPREAD,
    add_layers,
    build,
    empty_model,
    scores_from_files,
    write_data,
)


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"), nnz_array=[1, 3, 1, 2])


def compiled(model):
    model.compile()
    return model


def test_the_tutorials_scripts_run_with_only_their_imports_changed(public_data, tmp_path):
    text = (public_data.parent / "reference/hugectr-embedding-training-cache.txt").read_text()
    for name, end in {"generate_data": "Overwriting", "etc_sample": "Overwriting"}.items():
        script = re.search(rf"%%writefile {name}.py\n(.*?){end}", text, re.S)[1]
        script = script.replace("import hugectr", "import embertide.hugectr as hugectr")
        (tmp_path / f"{name}.py").write_text(
            script.replace("from hugectr", "from embertide.hugectr")
        )

    def python(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done

    sizes = re.search(r"--slot_size_array ([\d ]+)", text)[1].split()
    for day in ("file0", "file1"):
        python("generate_data.py", "--dir_name", day, "--num_samples_per_file", "400")
        folder = f"./etc_data/{day}/train"
        paths = ["--src_dir_path", folder, "--keyset_path", f"{folder}/_hugectr.keyset"]
        python("-m", "embertide.hugectr.generate_keyset", *paths, "--slot_size_array", *sizes)
    done = python("etc_sample.py")
    for shown in ("(None, 26, 16)", "(None, 416)", "(None, 429)", "(None, 1453)", "concat1_slice1"):
        assert shown in done.stdout
    assert "Vocabulary size: 157054" in done.stdout
    for word in ("vvgpu", "Global Adam becomes lazy", "only a hint", "memory budget"):
        assert done.stderr.count(word) == 1
    assert (tmp_path / "dcn_etc_dense_0.model").stat().st_size == 4 * 1_496_522
    keys = np.fromfile(tmp_path / "dcn_sparse_model/key", "<i8")
    days = [tools.read_keyset(each) for each in tmp_path.glob("etc_data/*/train/*.keyset")]
    assert len(days[0]) < len(keys) <= len(np.union1d(*days))
    assert np.isin(keys, np.union1d(*days)).all()
    assert (tmp_path / "dcn_sparse_model/Adam.v").stat().st_size == 64 * len(keys)


@pytest.mark.parametrize("name", MODELS)
def test_files_mean_what_their_layout_says_in_both_directions(name, lists, tmp_path):
    model = compiled(build(empty_model(lists), name))
    model.fit(max_iter=25)
    model.graph_to_json(tmp_path / "graph.json")
    model.save_params_to_files(prefix := tmp_path / "m")
    held_out = lists[1].parent / "val/gen_0.parquet"
    assert_allclose(model.predict(lists[1]), scores_from_files(name, prefix, held_out), atol=1e-5)

    rng = np.random.default_rng(0)
    for path in [tmp_path / "m_dense_0.model", *tmp_path.glob("*/emb_vector")]:
        rng.normal(0, 0.3, path.stat().st_size // 4).astype("<f4").tofile(path)
    other = empty_model(lists)
    other.construct_from_json(tmp_path / "graph.json", include_dense_network=True)
    other.compile()
    other.load_dense_weights(tmp_path / "m_dense_0.model")
    other.load_sparse_weights(sorted(tmp_path.glob("m*_sparse_0.model")))
    wanted = scores_from_files(name, prefix, held_out)
    assert wanted.std() > 0.02
    assert_allclose(other.predict(lists[1]), wanted, atol=1e-5)
    other.graph_to_json(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "graph.json").read_text()
    other.native.save(tmp_path / "native")
    assert_allclose(et.load(tmp_path / "native").predict(held_out), wanted, atol=1e-5)


def test_a_graph_may_give_a_lone_name_as_a_list(lists, tmp_path):
    model = compiled(build(empty_model(lists), "dcn"))
    model.graph_to_json(path := tmp_path / "graph.json")
    graph = json.loads(path.read_text())
    for layer in graph["layers"]:
        if layer["type"] in ("InnerProduct", "ReLU"):
            layer.update(bottom=[layer["bottom"]], top=[layer["top"]])
    path.write_text(json.dumps(graph))
    other = empty_model(lists)
    other.construct_from_json(path)
    assert_array_equal(compiled(other).predict(lists[1]), model.predict(lists[1]))


def logistic(lists, optimizer, **solver):
    model = empty_model(lists, optimizer, **solver)
    model.add(
        hugectr.Input(
            1, "label", DENSE, "dense", [hugectr.DataReaderSparseParam("ids", 1, True, 4)]
        )
    )
    model.add(hugectr.SparseEmbedding(SPREAD, 10, 1, "sum", "rows", "ids"))
    add_layers(
        model,
        """
        Reshape rows flat leading_dim=4
        Concat flat,dense x
        InnerProduct x logit num_output=1
        BinaryCrossEntropyLoss logit,label loss
        """,
    )
    return compiled(model)


def rate(step):
    if step <= 5:
        return 0.1 * min(step / 3, 1)
    return max(0.02, 0.1 * (max(11 - step, 0) / 6) ** 2)


@pytest.mark.parametrize("kind", ["Adam", "AdaGrad", "SGD", "MomentumSGD", "Nesterov", "Ftrl"])
def test_two_passes_follow_hugectrs_optimizers_and_schedule(kind, tmp_path):
    days = [write_data(tmp_path / name, num_files=1, num_samples_per_file=130) for name in "ab"]
    steady = kind in ("MomentumSGD", "Nesterov", "Ftrl")
    schedule = {"warmup_steps": 3, "decay_start": 5, "decay_steps": 6, "end_lr": 0.02}
    settings = {"epsilon": 1e-3, "momentum_factor": 0.8, "initial_accu_value": 0.1}
    settings |= {"beta": 0.3, "lambda1": 0.004, "lambda2": 0.2}
    optimizer = hugectr.CreateOptimizer(
        hugectr.Optimizer_t[kind], hugectr.Update_t.Local, **settings
    )
    model = logistic(days[0], optimizer, lr=0.1, repeat_dataset=False, **{} if steady else schedule)
    model.native.store["rows"].assign(range(sum(SLOTS)), np.full((sum(SLOTS), 1), 0.1))
    model.save_params_to_files(tmp_path / "start")
    w = np.concatenate([np.fromfile(tmp_path / "start_dense_0.model", "<f4"), [0.1] * sum(SLOTS)])
    a, b, step = np.full_like(w, 0.1 * (kind == "AdaGrad")), np.zeros_like(w), 0
    for day in days:
        model.set_source(*day)
        model.fit(num_epochs=1)
        table = np.array(
            [*pq.read_table(day[0].parent / "train/gen_0.parquet").to_pydict().values()]
        ).T
        for rows in np.split(table[:120], 6):
            keys, step = rows[:, 4:].astype(int) + OFFSETS + 8, step + 1
            x = np.column_stack([w[keys], rows[:, 1:4], np.ones(20)])
            slope = (1 / (1 + np.exp(-x @ w[:8])) - rows[:, 0]) / 20
            g = np.zeros_like(w)
            g[:8] = slope @ x
            np.add.at(g, keys, slope[:, None] * w[:4])
            at, lr = np.union1d(range(8), keys), 0.1 if steady else rate(step)
            g, old = g[at], a[at]
            if kind == "Adam":
                a[at], b[at] = 0.9 * old + 0.1 * g, 0.999 * b[at] + 0.001 * g * g
                lr *= np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
                w[at] -= lr * a[at] / (np.sqrt(b[at]) + 1e-3)
            elif kind == "AdaGrad":
                a[at] += g * g
                w[at] -= lr * g / (np.sqrt(a[at]) + 1e-3)
            elif kind == "Ftrl":
                a[at] += g * g
                root = np.sqrt(a[at] + 1.19e-7)
                z = b[at] = b[at] + g - w[at] * (root - np.sqrt(old + 1.19e-7)) / lr
                w[at] = (abs(z) > 0.004) * (np.sign(z) * 0.004 - z) / ((root + 0.3) / lr + 0.2)
            else:
                a[at] = 0.8 * old * steady - lr * g
                w[at] += 1.8 * a[at] - 0.8 * old if kind == "Nesterov" else a[at]
    model.save_params_to_files(tmp_path / "end", 12)
    order = np.fromfile(tmp_path / "end0_sparse_12.model/key", "<i8") + 8
    files = {"emb_vector": w} | dict(zip(STATE_FILES[kind], (a, b), strict=False))
    for name, wanted in files.items():
        found = np.fromfile(tmp_path / "end0_sparse_12.model" / name, "<f4")
        assert_allclose(found, wanted[order], atol=1e-5, rtol=1e-4)
    state = np.ravel([each[order] for each in [*files.values()][1:]])
    assert_allclose(np.fromfile(tmp_path / "end0_opt_sparse_12.model", "<f4"), state, 1e-4, 1e-5)
    dense = [np.fromfile(tmp_path / f"end_{n}_12.model", "<f4") for n in ("dense", "opt_dense")]
    assert_allclose(np.concatenate(dense), np.ravel([v[:8] for v in files.values()]), atol=1e-5)


@pytest.mark.parametrize("start", [0.0, 0.1])
def test_an_accumulator_that_starts_otherwise_than_hugectrs_is_named(start, lists, caplog):
    note._said.clear()
    optimizer = hugectr.CreateOptimizer(hugectr.Optimizer_t.AdaGrad, initial_accu_value=start)
    logistic(lists, optimizer)
    assert ("starts at initial_accu_value" in caplog.text) == (start > 0)


def test_a_cache_goes_on_from_its_folder_and_dense_files(lists, tmp_path):
    def cached():
        blocks = [hugectr.CreateHMemCache(2, 0.5, 0)]
        cache = hugectr.CreateETC(
            [hugectr.TrainPSType_t.Cached], [tmp_path / "rows"], [tmp_path], blocks
        )
        optimizer = hugectr.CreateOptimizer(hugectr.Optimizer_t.AdaGrad)
        return compiled(build(empty_model(lists, optimizer, cache, repeat_dataset=False), "deepfm"))

    model = cached()
    model.fit(num_epochs=2)
    model.save_params_to_files(tmp_path / "m")
    assert set(os.listdir(tmp_path / "rows")) == {"key", "slot_id", "emb_vector", "AdaGrad.accm"}
    model.fit(num_epochs=1)
    wanted = model.predict(lists[1])
    del model
    other = cached()
    other.load_dense_weights(tmp_path / "m_dense_0.model")
    other.load_dense_optimizer_states(tmp_path / "m_opt_dense_0.model")
    other.fit(num_epochs=1)
    assert_array_equal(other.predict(lists[1]), wanted)


@pytest.mark.parametrize("kind", ["AdaGrad", "Ftrl", "SGD"])
def test_a_run_goes_on_from_its_sparse_optimizer_file(kind, lists, tmp_path):
    def new():
        optimizer = hugectr.CreateOptimizer(hugectr.Optimizer_t[kind])
        return compiled(build(empty_model(lists, optimizer), "deepfm"))

    model, other = new(), new()
    model.fit(max_iter=10)
    model.save_params_to_files(tmp_path / "m")
    folder, state = tmp_path / "m0_sparse_0.model", tmp_path / "m0_opt_sparse_0.model"
    for name in STATE_FILES[kind]:
        (folder / name).unlink()
    with pytest.raises(ValueError, match="call load_sparse_weights before"):
        other.load_sparse_optimizer_states([state])
    other.load_dense_weights(tmp_path / "m_dense_0.model")
    other.load_dense_optimizer_states(tmp_path / "m_opt_dense_0.model")
    other.load_sparse_weights([folder])
    other.load_sparse_optimizer_states({"rows0": state})
    state.write_bytes(state.read_bytes() + bytes(20))
    with pytest.raises(ValueError, match=r"m0_opt_sparse_0\.model has .* bytes, but the keys in"):
        other.load_sparse_optimizer_states([state])
    for each in (model, other):
        each.fit(max_iter=10)
    assert_allclose(other.predict(lists[1]), model.predict(lists[1]), atol=1e-6)


def test_iterations_display_evaluate_and_snapshot(lists, tmp_path, capsys):
    model = compiled(build(empty_model(lists, max_eval_batches=2, batchsize_eval=30), "dcn"))
    model.fit(max_iter=27, display=4, eval_interval=9, snapshot=13, snapshot_prefix=f"{tmp_path}/s")
    shown = capsys.readouterr().out
    assert re.findall(r"Iter: (\d+)", shown) == ["4", "8", "12", "16", "20", "24"]
    first_rows = pq.read_table(lists[1].parent / "val/gen_0.parquet")[:60]
    aucs = re.findall(r"AUC: (\S+)", shown)
    assert (len(aucs), aucs[-1]) == (3, f"{model.native.evaluate(first_rows)['auc']:.6f}")
    assert sorted(each.name for each in tmp_path.glob("s_dense*")) == [
        "s_dense_13.model",
        "s_dense_26.model",
    ]
    model = compiled(build(empty_model(lists, metrics_spec={hugectr.MetricsType.AUC: 0.1}), "dcn"))
    model.fit(max_iter=27, eval_interval=9)
    assert model.native.store.steps == 9


def test_default_initializers(lists, tmp_path):
    model = empty_model(lists)
    model.add(
        hugectr.Input(
            1, "label", DENSE, "dense", [hugectr.DataReaderSparseParam("ids", 1, True, 4)]
        )
    )
    model.add(hugectr.SparseEmbedding(LOCAL, 10, 100, "sum", "rows", "ids", SLOTS))
    add_layers(
        model,
        """
        Reshape rows x leading_dim=400
        MultiCross x crossed num_layers=1
        InnerProduct crossed fc num_output=600
        InnerProduct fc logit num_output=1 weight_init_type=hugectr.Initializer_t.Uniform
        BinaryCrossEntropyLoss logit,label loss
        """,
    )
    compiled(model).save_params_to_files(tmp_path / "m")
    parts = np.split(
        np.fromfile(tmp_path / "m_dense_0.model", "<f4"), np.cumsum([400, 400, 240_000, 600, 600])
    )
    wanted = [(1 / 400) ** 0.5, 0, (2 / 1000) ** 0.5 / 0.879626, 600**-0.5, 1 / 601 / 3**0.5]
    assert_allclose([each.std() for each in parts[:5]], wanted, rtol=0.1)
    assert_allclose(
        np.abs(model.native.store["rows.1"].lookup(range(30))).max(), 7**-0.5, rtol=0.01
    )


def test_a_bad_file_is_named_and_changes_nothing(lists, tmp_path):
    model = compiled(build(empty_model(lists), "wide_deep"))
    model.save_params_to_files(tmp_path / "early")
    model.fit(max_iter=3)
    model.save_params_to_files(tmp_path / "m")
    model.fit(max_iter=3)
    before = model.predict(lists[1])
    folders = [tmp_path / f"m{i}_sparse_0.model" for i in range(2)]
    with pytest.raises(ValueError, match=r"emb_vector has .* bytes, but .* rows of 1 need"):
        model.load_sparse_weights(folders[::-1])
    with pytest.raises(ValueError, match="bytes, but the model needs 86 floats"):
        model.load_dense_weights(tmp_path / "m_opt_dense_0.model")
    rows = np.fromfile(folders[1] / "emb_vector", "<f4")
    np.append(rows[1:], np.float32("nan")).tofile(folders[1] / "emb_vector")
    with pytest.raises(ValueError, match="emb_vector holds NaN"):
        model.load_sparse_weights(folders)
    (folders[1] / "key").unlink()
    with pytest.raises(FileNotFoundError, match=r"m1_sparse_0\.model/key"):
        model.load_sparse_weights(folders)
    with pytest.raises(FileNotFoundError, match="no such file list"):
        model.set_source(tmp_path / "file_list.txt")
    (folders[1] / "notes").touch()
    saved = folder_bytes(folders[0])
    with pytest.raises(ValueError, match="it holds 'notes'"):
        model.save_params_to_files(tmp_path / "m")
    assert folder_bytes(folders[0]) == saved
    assert_array_equal(model.predict(lists[1]), before)


def test_what_is_not_supported_is_refused_by_name(lists, tmp_path):
    kinds = hugectr.Layer_t
    for name, attempt in {
        "Layer_t.GRU": lambda: hugectr.DenseLayer(kinds.GRU, ["a"], ["b"]),
        "selected": lambda: hugectr.DenseLayer(kinds.Reshape, "a", "b", selected=True),
        "kafka_brockers": lambda: hugectr.CreateSolver(kafka_brockers="a"),
        "Optimizer_t.RMSProp": lambda: hugectr.CreateOptimizer(hugectr.Optimizer_t.RMSProp),
        "concat": lambda: hugectr.EmbeddingCollectionConfig().embedding_lookup(
            hugectr.EmbeddingTableConfig("a", -1, 4), "a", "b", "concat"
        ),
    }.items():
        with pytest.raises(NotImplementedError, match=name):
            attempt()
    build(empty_model(lists), "dcn").graph_to_json(path := tmp_path / "graph.json")
    text = path.read_text()
    for kind, message, change in [
        (NotImplementedError, "BatchNorm", text.replace('"ReLU"', '"BatchNorm"')),
        (NotImplementedError, "regularizer", text.replace('"loss"', '"loss", "regularizer": "L2"')),
        (NotImplementedError, "RMSProp", text.replace('"Adam"', '"RMSProp"')),
        (ValueError, "leading_dim must divide", text.replace('dim": 16', 'dim": 15')),
        (ValueError, "graph.json", text[:100]),
    ]:
        path.write_text(change)
        with pytest.raises(kind, match=message):
            (model := empty_model(lists)).construct_from_json(path)
        path.write_text(text)
        model.construct_from_json(path)
    model = empty_model(lists)
    model.add(hugectr.Input(1, "label", DENSE + 1, "dense"))
    with pytest.raises(
        ValueError, match="3 dense values and 4 slots, but the Input has 1, 4 and 0"
    ):
        model.compile()


def test_a_reader_from_the_first_releases_pickle_reads_parquet():
    old = hugectr.DataReaderParams.__new__(hugectr.DataReaderParams)
    vars(old).update(source=["list.txt"], keyset=[], eval_source="", slot_size_array=[3])
    new = hugectr.DataReaderParams(
        hugectr.DataReaderType_t.Parquet, "list.txt", slot_size_array=[3]
    )
    assert vars(pickle.loads(pickle.dumps(old))) == vars(new)


def test_keysets(lists, tmp_path):
    folder = lists[0].parent / "train"
    columns = list(pq.read_table(sorted(folder.glob("*.parquet"))).to_pydict().values())[4:]
    ids = [np.unique(np.hstack(each)) for each in columns]
    for sizes, offsets in ((SLOTS, OFFSETS), ([], [0] * 4)):
        wanted = np.unique(np.hstack([each + at for each, at in zip(ids, offsets, strict=True)]))
        for narrow in (True, False):
            tools.generate_keyset(folder, path := tmp_path / "keys", sizes, range(4, 8), narrow)
            assert sorted(np.fromfile(path, "<u4" if narrow else "<i8")) == wanted.tolist()
    wanted.astype(">i8").tofile(path)
    assert_array_equal(tools.read_keyset(path, True, SLOTS), wanted)
    path.write_bytes(b"odd")
    with pytest.raises(ValueError, match="has 3 bytes"):
        tools.read_keyset(path)


def test_the_generators_power_law(tmp_path):
    lists = [tmp_path / "file_list.txt", tmp_path / "file_list_test.txt"]
    sizes = {"num_files": 1, "eval_num_files": 0, "power_law_type": hugectr.PowerLaw_t.Short}
    params = tools.DataGeneratorParams(PARQUET, 1, 0, 1, True, *lists, [100], **sizes)
    tools.DataGenerator(params).generate()
    ids = pq.read_table(tmp_path / "train/gen_0.parquet")["C1"].to_numpy()
    below = (np.clip(np.arange(101) + 0.5, 1, 100) ** -0.3 - 1) / (100**-0.3 - 1)
    assert_allclose(np.bincount(ids) / len(ids), np.diff(below), atol=0.006)


def test_train_reads_a_moved_data_set_whose_files_have_other_names_for_its_columns(lists, tmp_path):
    shutil.copytree(lists[0].parent / "train", tmp_path / "train")
    for path in tmp_path.glob("train/*.parquet"):
        table = pq.read_table(path).append_column("spare", [np.arange(100)])
        pq.write_table(table.rename_columns([f"_col{i}" for i in range(9)]), path)
    text = "2\r\n./gone/train/gen_0.parquet\r\n./gone/train/gen_1.parquet\r\nnot read\r\n"
    (moved := tmp_path / "file_list.txt").write_text(text, "utf-8-sig")
    flags = "--out", tmp_path / "m", "--dim", DIM, "--epochs", 1
    assert run_json("train", moved, *flags)["rows"] == 200
    schema = et.load(tmp_path / "m").schema
    assert (schema.labels, len(schema.dense), len(schema.sparse)) == (("_col0",), 3, 4)
    assert schema.ignored == ("_col8",)
    shifted = et.Dataset(moved, "label0", 200, features=[et.features.Ids("C4", offset=1000)])
    assert next(iter(shifted)).keys("_col4").min() == 1000
    model = compiled(build(empty_model(lists), "dcn"))
    assert_array_equal(model.predict(moved), model.predict(lists[0]))

    metadata = json.loads((path := tmp_path / "train/_metadata.json").read_text())
    metadata["cats"][0]["index"] = 9
    path.write_text(json.dumps(metadata))
    with pytest.raises(ValueError, match="index 9"):
        model.predict(moved)
    moved.write_text("3\n" + text[3:].replace("not read", ""))
    with pytest.raises(ValueError, match="promises 3 files, but lists 2"):
        et.Dataset(moved)
