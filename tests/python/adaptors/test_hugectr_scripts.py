"""What real scripts do: arguments by place, slips in a graph, and data of any size."""

import inspect

import pytest

import embertide.hugectr as hugectr
from embertide._base.face import inner
from embertide.hugectr._settings import note
from hugectr_models import DENSE, PARQUET, SPREAD, add_layers, build, empty_model, write_data

KINDS, STARTS = hugectr.Layer_t, hugectr.Initializer_t


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(autouse=True)
def nothing_said():
    note._said.clear()


def test_every_argument_has_a_name():
    found = [getattr(hugectr, name) for name in hugectr.__all__ if not name.endswith("_t")]
    found += [each for kind in found if inspect.isclass(kind) for each in vars(kind).values()]
    found += [getattr(hugectr.tools, name) for name in hugectr.tools.__all__]
    functions = [each for each in found if inspect.isfunction(each)]
    assert hugectr.DenseLayer.__init__ in functions
    for function in functions:
        assert "*options" not in (shown := str(inspect.signature(function))), shown
        assert "**" not in shown, shown


def test_arguments_by_place_are_in_hugectrs_order():
    rates = hugectr.LrPolicy_t.fixed, 0.5, 2, 3, 4, 1.5, 0.25
    spec = {hugectr.MetricsType.AverageLoss: 0.0}
    solver = hugectr.CreateSolver("a", 1, *rates, 5, 6, 7, [[0]], False, True, None, 8, spec, True)
    assert solver == hugectr.CreateSolver(
        model_name="a",
        seed=1,
        lr=0.5,
        warmup_steps=2,
        decay_start=3,
        decay_steps=4,
        decay_power=1.5,
        end_lr=0.25,
        max_eval_batches=5,
        batchsize_eval=6,
        batchsize=7,
        vvgpu=[[0]],
        repeat_dataset=False,
        use_mixed_precision=True,
        scaler=8,
        metrics_spec=spec,
        i64_input_key=True,
    )
    kinds = hugectr.Optimizer_t.Adam, hugectr.Update_t.Local
    adam = hugectr.CreateOptimizer(*kinds, 0.5, 0.75, 0.125)
    assert (adam.beta1, adam.beta2, adam.epsilon) == (0.5, 0.75, 0.125)
    reader = hugectr.DataReaderParams(PARQUET, "a", "", "b", hugectr.Check_t.Non, 1, 2, 3, True)
    assert (reader.num_samples, reader.eval_num_samples, reader.float_label_dense) == (2, 3, True)
    usual = 1.0, 1e-5, STARTS.Default, STARTS.Default, 0.5, 1.0
    layer = hugectr.DenseLayer(KINDS.InnerProduct, ["a"], ["b"], *usual, 9, STARTS.Zero)
    assert inner(layer)["fc_param"] == {"num_output": 9, "weight_init": "Zero"}


def test_a_layer_takes_a_foreign_option_only_if_it_is_off(caplog):
    layer = hugectr.DenseLayer(KINDS.ReLU, ["a"], ["b"], use_bias=False, **{"lambda": 0})
    assert inner(layer) == {"type": "ReLU", "bottom": "a", "top": "b"}
    assert sorted(each.split()[0] for each in caplog.messages) == ["lambda", "use_bias"]
    for name, value in {"lambda": 0.1, "num_output": 2, "use_regularizer": True}.items():
        with pytest.raises(NotImplementedError, match=name):
            hugectr.DenseLayer(KINDS.ReLU, ["a"], ["b"], **{name: value})
    with pytest.raises(NotImplementedError, match="repeat_data in CreateSolver"):
        hugectr.CreateSolver(repeat_data=False)


def test_ftrls_settings_by_place_do_not_go_unnoticed(lists, caplog):
    kinds = hugectr.Optimizer_t.Ftrl, hugectr.Update_t.Local
    build(empty_model(lists, hugectr.CreateOptimizer(*kinds, 0.9, 0.1, 0.1)), "dcn").compile()
    assert "give it beta, lambda1 and lambda2 by name" in caplog.text


def test_an_embedding_that_no_loss_depends_on_is_named_and_saved(lists, tmp_path, caplog):
    model = empty_model(lists)
    sparse = [hugectr.DataReaderSparseParam(name, 1, True, 2) for name in "ab"]
    model.add(hugectr.Input(1, "label", DENSE, "dense", sparse))
    for name in "ab":
        model.add(hugectr.SparseEmbedding(SPREAD, 10, 3, "sum", f"rows_{name}", name))
    layers = "Reshape rows_b x leading_dim=6\nInnerProduct x logit num_output=1"
    add_layers(model, f"{layers}\nBinaryCrossEntropyLoss logit,label loss")
    model.compile()
    assert "no loss depends on 'rows_a';" in caplog.text
    rows = []
    for _ in range(2):
        model.fit(max_iter=10)
        rows.append([model.native.store[f"rows_{name}"].lookup(range(40)) for name in "ab"])
    assert [(before == after).all() for before, after in zip(*rows, strict=True)] == [True, False]
    model.save_params_to_files(tmp_path / "m")
    assert (tmp_path / "m0_sparse_0.model/key").stat().st_size > 0


@pytest.mark.parametrize(("batch", "steps"), [(150, 2), (200, 2), (201, 2), (90, 4)])
def test_epochs_over_less_than_a_batch_still_train(batch, steps, lists, caplog):
    model = build(empty_model(lists, batchsize=batch, repeat_dataset=False), "dcn")
    model.compile()
    model.fit(num_epochs=2)
    assert model.native.store.steps == steps
    assert caplog.text.count("less than a batch") == (batch > 200)


def test_evaluations_say_once_that_ids_are_unknown(lists, caplog):
    model = build(empty_model(lists), "dcn")
    model.compile()
    assert model.get_eval_metrics() == model.get_eval_metrics()
    assert caplog.text.count("unknown to the model") == 1
