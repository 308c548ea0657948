"""Trains on the public data in ../shared/data, and prints each test AUC beside its target."""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from sklearn.metrics import roc_auc_score

import embertide as et
import small_sets
from embertide.features import Ids, Label
from figures import has_bfloat16, record

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests" / "python"))

from twin import Twin  # noqa: E402

DATA = ROOT.parent / "shared" / "data"
SEEDS = 3
CRITEO_MODELS = (
    "lr",
    "fm",
    "mlp",
    "wide_deep",
    "deepfm",
    "dcn_v2",
    "ensemble",
    "dlrm",
    "shared_bottom",
    "mmoe",
    "ple",
    "xdeepfm",
    "autoint",
    "final_mlp",
)


def show(name: str, auc: float, target: str, met: bool, baseline: str = "") -> None:
    print(f"{name:34}{auc:.4f}  {target:32}{'met' if met else 'MISSED':8}{baseline}", flush=True)


def command_line(train: str | Path, label: str, test: str | Path, *flags: object) -> float:
    with tempfile.TemporaryDirectory() as out:
        arguments = [DATA / train, "--label", label, "--eval", DATA / test, "--out", out, "--json"]
        command = [sys.executable, "-m", "embertide", "train", *map(str, [*arguments, *flags])]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["auc"]


def chosen_auc(*flags: object) -> float:
    return command_line("criteo/train.tsv.gz", "c0", "criteo/test.tsv.gz", *flags)


def auc(*flags: object) -> float:
    return chosen_auc("--epochs", 1, *flags)


def over_seeds(measure: Callable[..., float], *arguments: object) -> tuple[float, str]:
    """The mean, and each seed's figure."""
    found = [measure(*arguments, "--seed", seed) for seed in range(SEEDS)]
    return float(np.mean(found)), f"seeds {', '.join(f'{each:.4f}' for each in found)}"


def defaults() -> None:
    found, seeds = over_seeds(chosen_auc)
    baseline = f"tuned logistic regression 0.7599; {seeds}"
    show("Criteo, no flags", found, "0.764", found >= 0.764, baseline)
    peer = "scikit-learn's tuned logistic regression"
    record("no_flags", "Criteo", auc=found, baseline=peer, theirs=0.7599)
    (linear, _), (found, seeds) = (over_seeds(chosen_auc, "--model", x) for x in ("lr", "fm"))
    show("Criteo, fm", found, f"at least lr's {linear:.4f}", found >= linear, seeds)
    record("no_flags", "Criteo, `--model lr`", auc=linear)
    record("no_flags", "Criteo, `--model fm`", auc=found)
    adult = "adult/adult_train.csv.gz", "c14", "adult/adult_test.csv.gz"
    found, seeds = over_seeds(command_line, *adult)
    show("Adult, no flags", found, "0.924", found >= 0.924, f"gradient boosting 0.9266; {seeds}")
    peer = "scikit-learn's gradient boosting"
    record("no_flags", "Adult", auc=found, baseline=peer, theirs=0.9266)


def beside_lightgbm(name: str, frame: pd.DataFrame) -> None:
    """Both at their defaults, on the same three quarters of the rows. The label is `y`."""
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    cut = len(frame) * 3 // 4
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.parquet"), Path(folder, "test.parquet")
        frame[:cut].to_parquet(train, index=False)
        frame[cut:].to_parquet(test, index=False)
        found, seeds = over_seeds(command_line, train, "y", test)
    y = frame.pop("y")
    x = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    trees = lightgbm.LGBMClassifier(verbose=-1).fit(x[:cut], y[:cut])
    theirs = roc_auc_score(y[cut:], trees.predict_proba(x[cut:])[:, 1])
    target = f"LightGBM's {theirs:.4f} - 0.003"
    show(f"{name}, no flags", found, target, found >= theirs - 0.003, seeds)
    record("no_flags", name, auc=found, baseline="LightGBM", theirs=theirs)


def income() -> None:
    """Without the survey's weights, which are no feature."""
    path = DATA / "census-kdd" / "census-income.test.gz"
    frame = pd.read_csv(path, header=None, skipinitialspace=True, keep_default_na=False)
    frame = frame.drop(columns=24).add_prefix("c")
    high = frame.pop("c41").str.contains("+", regex=False)
    beside_lightgbm("Census-KDD, income", frame.assign(y=high.astype(int)))


def planted() -> None:
    for make in (small_sets.ratings, small_sets.usage, small_sets.requests):
        beside_lightgbm(f"Planted {make.__name__}", make())


def criteo() -> None:
    show("Criteo, one epoch", exact := auc(), "0.755", exact >= 0.755, "PyTorch DCN 0.7585")
    record("one_epoch", "the default model", auc=exact, baseline="a DCN in PyTorch", theirs=0.7585)
    found = auc("--config", ROOT / "examples" / "criteo.toml")
    show(
        "Criteo, examples/criteo.toml",
        found,
        "above 0.76",
        found > 0.76,
        "scikit-learn logistic regression 0.7599",
    )
    record("one_epoch", "`examples/criteo.toml`", auc=found)
    found = auc("--precision", "bf16")
    if has_bfloat16():
        record("one_epoch", "`--precision bf16`", auc=found)
    show("Criteo, bf16", found, f"within 0.001 of {exact:.4f}", abs(found - exact) <= 0.001)
    for name in CRITEO_MODELS:
        show(f"Criteo, {name}", found := auc("--model", name), "0.745", found >= 0.745)
        record("one_epoch", f"`{name}`", auc=found)


def compact() -> None:
    """Criteo's mean AUC with each saving and with both, against rows of floats with Adam."""

    def mean(*flags: object) -> float:
        return over_seeds(auc, *flags)[0]

    half, by_row = ("--rows", "fp16"), ("--table-optimizer", "rowwise_adam")
    full = mean()
    for name, flags in {"fp16": half, "rowwise_adam": by_row, "both": half + by_row}.items():
        found = mean(*flags)
        show(f"Criteo, {name}", found, f"at most 0.001 under {full:.4f}", found >= full - 0.001)
    record(
        "one_epoch",
        "compact rows, mean of three seeds",
        auc=found,
        baseline="float32 rows and Adam",
        theirs=full,
    )


def twin_aucs(make: object, train: et.Dataset, test: et.Dataset, epochs: int) -> np.ndarray:
    """Of PyTorch, from the same weights and batches. Rows of ids that it never trains are zeros."""
    held = list(test.batches(schema=train.schema))
    twin = Twin(make(), [*train, *held])
    trained = Twin(make(), list(train)).keys
    with torch.no_grad():
        for name, table in twin.tables.items():
            table[~np.isin(twin.keys[name], trained[name])] = 0
    optimizers = [
        torch.optim.Adam(twin.weights.values()),
        torch.optim.SparseAdam(twin.tables.values()),
    ]
    for epoch in range(epochs):
        twin.train(train.batches(epoch), optimizers)
    labels = np.concatenate([batch.labels for batch in held])
    return np.array(list(map(roc_auc_score, labels.T, twin.scores(held).T)))


def census() -> None:
    """Ma et al.'s first group of tasks, without the columns that give either away."""
    labels = ["c41", Label("c7", positive="Never married")]
    train, test = et.Dataset(DATA / "census-kdd", labels, ignore="c4,c24").split(0.25)

    def make() -> et.Model:
        return et.models.MMoE(train.schema)

    found = make().fit(train, test, verbose=False)["labels"]
    for name, own, theirs in zip(
        ("income", "never married"), found.values(), twin_aucs(make, train, test, 1), strict=True
    ):
        met = abs(own["auc"] - theirs) <= 0.005
        show(f"Census-KDD, mmoe, {name}", own["auc"], f"within 0.005 of {theirs:.4f}", met)
        record("twins", f"`mmoe` on Census-KDD, {name}", auc=own["auc"], twin=theirs)


def beauty_rows(sequences: list[list[int]], last: bool, rng: np.random.Generator) -> pa.Table:
    """Each user's last item, or all earlier ones, each beside an item that they never chose."""
    items = max(map(max, sequences))
    rows = []
    for sequence in sequences:
        for place in [len(sequence) - 1] if last else range(1, len(sequence) - 1):
            while (other := int(rng.integers(1, items + 1))) in sequence:
                pass
            rows += [(1, sequence[place], sequence[:place]), (0, other, sequence[:place])]
    frame = pd.DataFrame(rows, columns=["chosen", "item", "history"])
    return pa.Table.from_pandas(frame.iloc[rng.permutation(len(frame))], preserve_index=False)


def beauty(epochs: int = 3) -> None:
    with gzip.open(DATA / "amazon-beauty" / "Beauty.txt.gz", "rt") as file:
        sequences = [list(map(int, line.split()[1:])) for line in file]
    rng = np.random.default_rng(0)
    features = [Ids("item", table="items"), Ids("history", table="items")]
    train = et.Dataset(beauty_rows(sequences, False, rng), "chosen", features=features)
    test = et.Dataset(beauty_rows(sequences, True, rng), "chosen", shuffle=False)

    def make() -> et.Model:
        return et.models.DIN(train.schema)

    din, mean = (
        each.fit(train, test, epochs, verbose=False)["auc"]
        for each in (make(), et.models.MLP(train.schema))
    )
    show("Amazon Beauty, din", din, f"above mean pooling's {mean:.4f}", din > mean)
    theirs = twin_aucs(make, train, test, epochs)[0]
    show("Amazon Beauty, din", din, f"within 0.005 of {theirs:.4f}", abs(din - theirs) <= 0.005)
    record("twins", "`din` on Amazon Beauty", auc=din, twin=theirs, pooled=mean)


def main() -> None:
    every = defaults, income, planted, criteo, compact, census, beauty
    parts = {each.__name__: each for each in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    warnings.filterwarnings("ignore", "Sparse invariant")
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
