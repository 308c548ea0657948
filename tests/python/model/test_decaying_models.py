"""Models and frameworks' layers whose rows all decay."""

import sys

import cloudpickle
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import embertide as et
import embertide.torch
from embertide import _core
from helpers import contents
from served import assert_close
from twin import Twin

cloudpickle.register_pickle_by_value(sys.modules[__name__])

DEVICES = ["cpu", *filter(None, [_core.device_kind()])]
SCHEDULE = {"warmup_steps": 10, "decay": "polynomial", "decay_steps": 50}
RULES = {"optimizer": et.SGD(0.1), "table_optimizer": et.SGD(2, row_decay=0.01)}


def small_batches(visits, **options):
    return et.Dataset(visits[:400], "click", 8, ignore="buy,spend,shelf", **options)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [et.models.DeepFM, et.models.DIN])
def test_training_equals_pytorchs_decay_of_whole_tables(visits, kind, device):
    data = small_batches(visits)
    model, batches = kind(data.schema, 4, [8], device=device, **RULES), list(data)
    twin = Twin(model, batches)
    optimizers = [
        torch.optim.SGD(twin.weights.values(), 0.1),
        torch.optim.SGD(twin.tables.values(), 2, weight_decay=0.01),
    ]
    for step, batch in enumerate(batches):
        twin.backward(batch)
        for table in twin.tables.values():
            table.grad = table.grad.to_dense()
        rate = (step + 1) / 10 if step < 10 else 1 - (step - 10) / 50
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * rate
            optimizer.step()
            optimizer.zero_grad()
    model.fit(data, verbose=False, **SCHEDULE)
    for name, keys in twin.keys.items():
        assert_allclose(model.store[name].lookup(keys), twin.tables[name].detach(), atol=2e-5)
    wanted = twin.scores(small_batches(visits, shuffle=False))
    assert_allclose(model.predict(visits[:400]), wanted[:, 0], atol=2e-5)


def stepped_store():
    """In each step one process owns the only key, and the others must decay their rows too."""
    store = et.Store()
    table = store.table("t", 5, et.Adam(0.01, row_decay=3))
    for key in range(20):
        ids = [key] if et.rank() == 0 else []
        table.add_gradients(ids, table.lookup(ids) * 3)
        store.step()
    return store


def test_processes_match_one(visits):
    def job():
        data = small_batches(visits)
        model = et.models.DeepFM(data.schema, 4, [8], **RULES)
        model.fit(data, verbose=False, **SCHEDULE)
        model.fit(data, verbose=False, accumulate=2)
        return model, stepped_store()

    (model, store), (one_model, one_store) = et.parallel(2)(job)(), job()
    assert_allclose(model.predict(visits), one_model.predict(visits), atol=1e-5)
    assert contents(store["t"]) == contents(one_store["t"])


def test_exports_and_deltas_hold_the_decayed_rows(visits, tmp_path):
    data = small_batches(visits)
    model = et.models.DeepFM(data.schema, 4, [8], **RULES)
    model.fit(data, verbose=False)
    model.export(tmp_path / "export", "fp32")
    predictor = et.Predictor(tmp_path / "export")
    assert_close(predictor.predict(visits), model.predict(visits))
    model.fit(data, max_steps=3, verbose=False)
    model.export(tmp_path / "delta", "fp32", since=tmp_path / "export")
    predictor.apply(tmp_path / "delta")
    assert_close(predictor.predict(visits), model.predict(visits))


def test_a_job_takes_it_by_table_and_resumes_to_the_bit(clicks, tmp_path):
    job = tmp_path / "job.toml"
    job.write_text("row_decay = 5\n[tables.id_1]\nrow_decay = 0\n")
    options = {"label": "click", "hidden": [8], "batch_size": 16, "decay": "cosine"}
    options |= {"config": job, "verbose": False, "epochs": 1, "decay_steps": 400}
    et.train(clicks / "train", tmp_path / "whole", **options)
    et.train(clicks / "train", tmp_path / "part", max_steps=270, **options)
    et.train(clicks / "train", tmp_path / "part", resume=True, **options)
    assert_array_equal(*(et.load(tmp_path / m).predict(clicks / "test") for m in ("whole", "part")))
    tables = et.inspect(tmp_path / "part")["tables"]
    assert [each["optimizer"].get("row_decay") for each in tables[:4]] == [5, None, 5, 5]
    with pytest.raises(ValueError, match="--row-decay does not apply to ftrl"):
        et.train(clicks / "train", tmp_path / "lr", label="click", model="lr", row_decay=1)


def test_a_pytorch_layer_decays_and_its_state_dict_holds_that():
    def layer():
        return et.torch.Embedding(et.Store().table("t", 3, et.SGD(0.5, row_decay=0.2)))

    first, second, ids = layer(), layer(), torch.arange(4)
    optimizer = torch.optim.SGD(first.parameters(), 0.1)
    start = first(ids).detach()
    for _ in range(3):
        first(ids[:1]).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    second.load_state_dict(first.state_dict())
    assert_allclose(second(ids[1:]).detach(), start[1:] * 0.9**3, rtol=1e-6)
    assert np.array_equal(second(ids).detach(), first(ids).detach())
