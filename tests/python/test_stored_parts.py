"""What a release stored beside rows and weights still opens whole, and a newer form is refused.

tests/fixtures/make_stored.py wrote the folders.
"""

import functools
import json
import operator
import shutil
import struct
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import xxhash

import embertide as et
import make_stored
from embertide._base.face import inner
from embertide._serve.published import Published
from make_stored import FOLLOWING, IDS, TUNED, recommended, scores

FOLDERS = sorted(Path(make_stored.__file__).parent.glob("stored-*"))
NEWER = r"version 99\b.*upgrade Embertide"


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def expected(request, tmp_path, monkeypatch):
    """Works in a copy of the folder."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))
    return json.loads(Path("expected.json").read_text())


def assert_close(found, wanted, tolerance=1e-5):
    np.testing.assert_allclose(found, wanted, atol=tolerance, rtol=tolerance)


def test_this_release_has_a_folder():
    assert f"stored-{et.__version__.rpartition('.')[0]}" in [each.name for each in FOLDERS]


def test_every_checksum_holds(expected):
    manifests = list(Path().glob("**/embertide.json"))
    assert len(manifests) > 10
    for manifest in manifests:
        assert et.inspect(manifest.parent)["checksums"] == "verified"


@pytest.mark.parametrize("name", ["carrying", "xdeepfm", "autoint", "ensemble", "following"])
def test_a_model_scores(expected, name):
    assert_close(scores(et.load(name)), expected[name])


def test_a_revised_model_reads_exponents_and_formatted_times(expected):
    saved = Path("revised/embertide.json").read_text()
    for part in ("exponents_seen", "%d/%m/%Y", "compressed_interaction", "rate_correction"):
        assert part in saved
    assert_close(et.load("revised").predict("written.parquet"), expected["revised"])


def test_an_export_and_a_delta_carry_a_side_table_and_histories(expected):
    predictor = et.Predictor("carrying-export")
    assert_close(scores(predictor), expected["carrying-export"])
    predictor.apply("carrying-delta")
    assert_close(scores(predictor), expected["carrying"])


def test_the_record_has_the_columns_of_training(expected):
    found = et.load("carrying").evaluate("rows.parquet", columns=True)["columns"]
    assert found == expected["columns"]
    assert found["user"]["training_unknown"] > 0


def test_ids_are_spelled_as_in_the_data(expected):
    files = et.export("carrying", "tables", format="parquet")["files"]
    table = pq.read_table(files["user"]).to_pydict()
    assert sorted(table["id"]) == [f"user-{each}" for each in range(8)]
    assert et.keys(table["id"]).tolist() == table["key"]


@pytest.mark.parametrize("folder", ["sasrec", "sasrec-export", "two_tower", "described-export"])
def test_a_recommender_has_its_users_and_items(expected, folder):
    name = folder.removesuffix("-export")
    found, wanted = (
        recommended((et.load if name == folder else et.Predictor)(folder)),
        expected[name],
    )
    assert_close(found.pop("score"), wanted.pop("score"), 1e-4)
    assert found == wanted


def test_a_published_folder_leads_to_the_model_or_to_its_pin(expected):
    live = Published("live")
    assert expected["following"] != expected["pinned"]
    assert_close(scores(live.current.predictor), expected["following"])
    Path("live/pinned").write_text("1\n")
    assert live.refresh()
    assert_close(scores(live.current.predictor), expected["pinned"])


def test_a_following_job_takes_only_the_rows_that_are_left(expected):
    assert et.train("logs", "following", max_steps=8, **FOLLOWING)["rows"] == 128
    assert_close(scores(et.load("following")), expected["followed"], 1e-3)


def test_a_run_resumes_with_the_epochs_and_rates_that_were_chosen(expected):
    result = et.train("rows.parquet", "tuned", resume=True, **TUNED)
    assert result["steps"] == expected["tuned_steps"]
    assert_close(scores(et.load("tuned")), expected["tuned"], 1e-3)


def assert_counts_and_ages_are_kept(table):
    """Id 3 needs to come only once more, and id 1 expires a step before id 2."""
    kept = []
    for _ in range(3):
        table.add_gradients([3], table.lookup([3]))
        inner(table).link.core.step()
        kept.append(sorted(key for keys, _ in table.chunks() for key in keys.tolist()))
    assert kept == [[1, 2, 3], [2, 3], [3]]


def test_a_pytorch_state_has_counts_and_ages(expected):
    import torch

    import embertide.torch as ett

    layer = ett.Embedding(table := make_stored.retaining_table())
    layer.load_state_dict(torch.load("state.pt", weights_only=True))
    assert_close(layer.eval()(torch.tensor(IDS)).detach(), expected["torch"])
    assert_counts_and_ages_are_kept(table)


def test_a_keras_file_has_counts_and_ages(expected):
    import keras

    import embertide.tensorflow  # noqa: F401

    model = keras.saving.load_model("model.keras")
    assert_close(model(np.array(IDS), training=False), expected["keras"])
    assert_counts_and_ages_are_kept(model.layers[0].table)


def part_of(content, path):
    return functools.reduce(operator.getitem, path, content)


def rewrite(folder, change):
    manifest = json.loads((path := Path(folder, "embertide.json")).read_text())
    change(manifest["content"])
    compact = json.dumps(manifest["content"], sort_keys=True, separators=(",", ":"))
    path.write_text(json.dumps(manifest | {"checksum": xxhash.xxh3_64_hexdigest(compact.encode())}))


@pytest.mark.parametrize(
    ("folder", "path", "use"),
    [
        ("carrying", ["store", "shards", 0, "spellings"], lambda: et.load("carrying")),
        ("sasrec", ["definition", "schema", "events"], lambda: recommended(et.load("sasrec"))),
        ("following", ["progress", "follow"], lambda: et.train("logs", "following", **FOLLOWING)),
        (
            "tuned",
            ["progress", "tuning"],
            lambda: et.train("rows.parquet", "tuned", resume=True, **TUNED),
        ),
    ],
)
def test_a_newer_part_of_a_manifest_is_refused(expected, folder, path, use):
    rewrite(folder, lambda content: part_of(content, path).update(version=99))
    with pytest.raises(ValueError, match=NEWER):
        use()


@pytest.mark.parametrize(
    ("folder", "path", "opened"),
    [("carrying", ["progress"], et.load), ("carrying-export", [], et.Predictor)],
)
def test_a_newer_record_is_left_unread(expected, folder, path, opened):
    rewrite(folder, lambda content: part_of(content, path).update(record={"version": 99}))
    assert_close(scores(scorer := opened(folder)), expected[folder])
    columns = scorer.evaluate("rows.parquet", columns=True)["columns"]
    assert columns["user"]["training_unknown"] is None


@pytest.mark.parametrize("name", ["histories", "joined:brand"])
def test_a_newer_attachment_is_refused(expected, name):
    def change(content):
        [entry] = [each for each in content["attachments"] if each["name"] == name]
        whole = bytearray((path := Path("carrying", entry["file"])).read_bytes())
        struct.pack_into("<Q", whole, len(whole) - 16, 99)
        path.write_bytes(whole)
        entry["checksum"] = xxhash.xxh3_64_hexdigest(whole)

    rewrite("carrying", change)
    with pytest.raises(ValueError, match=NEWER):
        scores(et.load("carrying"))


def test_a_newer_revision_is_named_and_the_one_before_it_serves(expected, caplog):
    last = Path("live/00000002-delta/embertide.json")
    last.write_text(json.dumps(json.loads(last.read_text()) | {"version": 99}))
    assert_close(scores(Published("live").current.predictor), expected["pinned"])
    assert "version 99" in caplog.text
    assert "upgrade Embertide" in caplog.text
