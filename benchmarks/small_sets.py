"""Small sets of ids and of ratings, drawn from planted models. The label is `y`."""

import numpy as np
import pandas as pd


def _popular(rng: np.random.Generator, count: int, rows: int, exponent: float) -> np.ndarray:
    shares = (np.arange(count) + 10.0) ** -exponent
    return rng.choice(count, rows, p=shares / shares.sum())


def _frame(y: np.ndarray, **ids: np.ndarray) -> pd.DataFrame:
    columns = {name: np.char.add("v", each.astype(str)) for name, each in ids.items()}
    return pd.DataFrame({"y": y.astype(int)} | columns)


def ratings(rows: int = 100_000, users: int = 1000, items: int = 1700) -> pd.DataFrame:
    """Whether a rating is high: two biases and a product of low rank, under much noise."""
    rng = np.random.default_rng(0)
    user, item = _popular(rng, users, rows, 0.7), _popular(rng, items, rows, 1.0)
    job, genre = rng.integers(0, 20, users), rng.integers(0, 18, items)
    age, year = rng.integers(15, 70, users), 2000 - rng.geometric(0.1, items)
    tastes = rng.normal(0, 1, (users, 6)) + rng.normal(0, 0.4, (20, 6))[job]
    traits = rng.normal(0, 1, (items, 6)) + rng.normal(0, 0.6, (18, 6))[genre]
    stars = rng.normal(0, 0.4, users)[user] + rng.normal(0, 0.45, items)[item]
    stars += 0.13 * (tastes[user] * traits[item]).sum(1) + 0.01 * (1990 - year[item])
    high = stars + rng.normal(0, 0.8, rows) > -0.1
    frame = _frame(high, user=user, item=item, job=job[user], genre=genre[item])
    return frame.assign(age=age[user], year=year[item])


def usage(rows: int = 120_000, users: int = 500, items: int = 2500) -> pd.DataFrame:
    """Each use of one of a user's own few items, beside two items drawn at random."""
    rng = np.random.default_rng(1)
    own = _popular(rng, items, users * 40, 1.0).reshape(users, 40)
    user, hour = _popular(rng, users, rows // 3, 1.0), rng.integers(0, 7, rows // 3)
    used = own[user, (_popular(rng, 40, len(user), 3.0) + hour // 3) % 40]
    item = np.concatenate([used, rng.integers(0, items, 2 * len(user))])
    context = {"user": user, "hour": hour, "city": rng.integers(0, 150, users)[user]}
    context |= {name: rng.integers(0, 7, len(user)) for name in ("day", "weather")}
    thrice = {name: np.tile(each, 3) for name, each in context.items()}
    frame = _frame(np.arange(len(item)) < len(user), item=item, **thrice)
    return frame.sample(frac=1, random_state=0, ignore_index=True)


def requests(rows: int = 33_000, people: int = 9000) -> pd.DataFrame:
    """Whether a request is granted, as most are: nested ids, most of them rare."""
    rng = np.random.default_rng(2)
    person, resource = _popular(rng, people, rows, 0.6), _popular(rng, 7000, rows, 1.0)
    manager, role = rng.integers(0, 4000, people)[person], _popular(rng, 340, people, 1.2)[person]
    team = _popular(rng, 450, 4000, 1.0)[manager]
    ids = {"resource": resource, "manager": manager, "role": role, "team": team, "unit": team % 60}
    causes = [*ids.values(), person, team * 7000 + resource]
    logit = np.full(rows, 4.5)
    for cause, spread in zip(causes, (0.9, 1.4, 0.7, 0.7, 0.4, 1.0, 0.8), strict=True):
        logit += rng.normal(0, spread, cause.max() + 1)[cause]
    return _frame(rng.logistic(size=rows) < logit, **ids)
