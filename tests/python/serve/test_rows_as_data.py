"""A model and its export take rows in the same forms."""

import numpy as np
import pandas as pd
import pytest

import embertide as et
from served import assert_close


@pytest.fixture(scope="module")
def model(visits):
    data = et.Dataset(visits, "click", 100, ignore="buy,spend,shelf")
    model = et.models.MLP(data.schema, 4, [8], optimizer=et.Adam(0.05))
    model.fit(data, verbose=False)
    return model


@pytest.fixture(params=["model", "export"])
def scorer(request, model, tmp_path):
    model.export(tmp_path)
    return model if request.param == "model" else et.Predictor(tmp_path)


def test_rows_score_as_their_table_does(scorer, model, visits):
    table = visits[:40]
    wanted, frame = model.predict(table), table.to_pandas()
    records = [{name: v for name, v in row.items() if v is not None} for row in table.to_pylist()]
    assert_close(scorer.predict(records), wanted)
    assert_close(scorer.predict(frame.iloc[3]), wanted[3:4])
    assert_close(scorer.predict([row for _, row in frame.iterrows()]), wanted)
    assert scorer.evaluate(records) == pytest.approx(model.evaluate(table))


def test_a_single_value_goes_with_every_row(scorer, model, visits):
    columns = visits[:5].to_pydict()
    wanted = model.predict(columns | {"user_id": [107] * 5})
    assert_close(scorer.predict(columns | {"user_id": 107}), wanted)
    with pytest.raises(ValueError, match="'seen' holds lists"):
        scorer.predict(visits[:1].to_pylist()[0] | {"seen": [1, 2]})


def test_dicts_of_lists_are_still_batches(model, visits):
    batches = [visits[:3].to_pydict(), visits[3:5].to_pydict()]
    assert_close(model.predict(batches), model.predict(visits[:5]))


def test_a_series_that_is_no_true_row_is_refused(scorer):
    frame = pd.DataFrame({"user_id": np.array([2**60 + 1]), "x": [0.5]})
    with pytest.raises(ValueError, match="rounded the id in 'user_id'"):
        scorer.predict(frame.iloc[0])
    with pytest.raises(TypeError, match="a Series is taken as one row"):
        scorer.predict(frame["user_id"])
