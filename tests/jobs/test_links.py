import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import lapwave as lw
from lapwave.cli import main

TABLES = ["--edges", "edges.csv", "--nodes", "nodes.csv", "--device", "cpu"]
TRAIN = ["train", "--task", "link", *TABLES, "--epochs", 5]
IDS = pl.Series("person", ["<b>ann</b>", "007", *(f"p{number}" for number in range(2, 90))])
CLUB = dict(zip(IDS, np.arange(90) // 30, strict=True))


def run(*arguments, status=0):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    assert stop.value.code == status


def read(path):
    return pl.read_csv(path, infer_schema=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three clubs, and a run that has learnt their links."""
    source, target, _ = lw.graph.block_model([30] * 3, 0.003 + 0.3 * np.eye(3)).edges()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path := tmp_path_factory.mktemp("links"))
        pl.DataFrame({"from": IDS.gather(source.numpy()), "to": IDS.gather(target.numpy())}).write_csv("edges.csv")
        pl.DataFrame({"person": IDS, "club": [f"club {CLUB[name]}" for name in IDS]}).reverse().write_csv("nodes.csv")
        run(*TRAIN, "--out", "run")
    return path


@pytest.fixture(autouse=True)
def _in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_training_writes_ten_new_neighbours_by_id_and_predict_repeats_them():
    found, known = read("run/predictions.csv"), {frozenset(row) for row in read("edges.csv").rows()}
    assert found.columns == ["person", "neighbor", "rank", "probability"]
    assert found["person"].to_list() == [name for name in IDS.reverse() for _ in range(10)]
    assert not known & {frozenset(row[:2]) for row in found.rows()}
    assert np.mean([CLUB[row[0]] == CLUB[row[1]] for row in found.rows()]) > 0.95
    page = Path("run/report.html").read_text("utf-8")
    assert "Adamic-Adar" in page and "Likeliest new links" in page and "<b>ann" not in page
    run("predict", "run", *TABLES, "--out", "again.csv")
    assert read("again.csv").equals(found)


@pytest.mark.parametrize("header", ["to;from\n", ""])
def test_pairs_are_scored_in_their_own_order(header, capsys):
    first = read("run/predictions.csv").row(0)
    Path("pairs.csv").write_text(f"{header}{first[0]};{first[1]}\n007;nobody\np2;p2\n")
    run("predict", "run", *TABLES, "--pairs", "pairs.csv", "--out", "scores.csv", "--overwrite")
    assert pl.read_csv("scores.csv")["probability"].to_list() == [pytest.approx(float(first[3]), rel=1e-4), None, 0]
    assert f"not in the graph. The first is at pairs.csv, line {2 + bool(header)}." in capsys.readouterr().out


def test_pairs_keep_their_direction():
    run(*TRAIN, "--directed", "--no-baselines", "--out", "directed")
    run("predict", "directed", *TABLES, "--pairs", "directed/predictions.csv", "--out", "directed.csv")
    suggested, scored = (pl.read_csv(path)["probability"] for path in ("directed/predictions.csv", "directed.csv"))
    np.testing.assert_allclose(scored, suggested, rtol=1e-3)


def test_users_and_items_may_be_numbered_separately():
    users, movies = np.nonzero(np.random.default_rng(0).random((60, 40)) < 0.4 * np.tile(np.eye(2), (30, 20)))
    pl.DataFrame({"movieId": movies, "userId": users, "rating": users % 5}).write_csv("ratings.csv")
    run("train", "--task", "link", "--edges", "ratings.csv", "--epochs", 5, "--out", "ratings")
    run("predict", "ratings", "--edges", "ratings.csv", "--top", 2, "--out", "wanted.csv")
    found = pl.read_csv("wanted.csv")
    assert found.columns[:2] == ["userId", "movieId"] and len(found) == 120
    assert all(int(user) % 2 == int(movie) % 2 and int(movie) < 40 for user, movie, *_ in found.rows())
    run("predict", "ratings", "--edges", "ratings.csv", "--pairs", "wanted.csv", "--out", "scored.csv")
    scored = pl.read_csv("scored.csv")
    np.testing.assert_allclose(scored["probability"], found["probability"], rtol=1e-4)
    found.select(customer="userId", film="movieId").write_csv("renamed.csv")
    run("predict", "ratings", "--edges", "ratings.csv", "--pairs", "renamed.csv", "--out", "scored.csv", "--overwrite")
    np.testing.assert_allclose(pl.read_csv("scored.csv")["probability"], found["probability"], rtol=1e-4)

    # In later edges, the two kinds need not happen to share an id.
    Path("few.csv").write_text("movieId,userId\n2,50\n4,50\n4,52\n")
    run("predict", "ratings", "--edges", "few.csv", "--out", "few-wanted.csv")
    few = pl.read_csv("few-wanted.csv")
    assert few["userId"].to_list() == [50] * 10 + [52] * 10 and (few["movieId"] % 2 == 0).all()


def test_embeddings_keep_users_and_items_apart(lapwave):
    Path("ratings.csv").write_text("user,movie,rating\n1,1,2\n1,3,1\n2,3,1\n")
    embed = "embed", "--edges", "ratings.csv", "--method", "spectral", "--out", "out.csv", "--overwrite"
    assert json.loads(lapwave(*embed, "--json"))["dimensions"] == 2
    assert read("out.csv")[:, :2].rows() == [("1", "user"), ("2", "user"), ("1", "movie"), ("3", "movie")]
    # The ratings look more like these ids than the movies do.
    Path("users.csv").write_text("user,age\n1,30\n2,40\n")
    said = lapwave(*embed, "--nodes", "users.csv", "--unknown-ids", "add", "--save", "run")
    assert "2 users and 2 items" in said and len(read("out.csv")) == 4
    Path("later.csv").write_text("from,to\n1,3\n")
    lapwave("predict", "run", "--edges", "later.csv", "--out", "later-out.csv")


@pytest.mark.parametrize("method", ["sage", "spectral"])
def test_embeddings_are_written_by_id_and_a_saved_run_embeds_a_new_node(method):
    run("embed", *TABLES, "--method", method, "--dimensions", 4, "--out", f"{method}.csv", "--save", method)
    Path("more-edges.csv").write_text(Path("edges.csv").read_text() + "new,p40\nnew,p41\n")
    Path("more-nodes.csv").write_text(Path("nodes.csv").read_text() + "new,club 1\n")
    run("predict", method, "--edges", "more-edges.csv", "--nodes", "more-nodes.csv", "--out", f"{method}.parquet")
    old, new = read(f"{method}.csv"), pl.read_parquet(f"{method}.parquet")
    assert old.columns == new.columns == ["person", *(f"embedding_{column}" for column in range(4))]
    assert old["person"].equals(IDS.reverse()) and new["person"][-1] == "new"
    nearest = np.argmax(old[:, 1:].cast(pl.Float32).to_numpy() @ new[:, 1:].to_numpy()[-1])
    assert CLUB[old["person"][int(nearest)]] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*TRAIN, "--target", "club", "--out", "other"], "--target does not apply to this task."),
        (["predict", "run", *TABLES, "--pairs", "edges.csv", "--top", 3, "--out", "x.csv"], "Give only one of them."),
        (["predict", "run", *TABLES, "--pairs", "nodes.csv", "--out", "x.csv"], "No row of nodes.csv names two nodes"),
        ([*TRAIN, "--resume", "--out", "other"], "--resume does not apply to this task."),
        ([*TRAIN, "--hidden", 8, "--out", "other"], "no hidden layer for --hidden to change"),
        (["predict", "run", *TABLES, "--graphs", "nodes.csv", "--out", "x.csv"], "--graphs does not apply"),
        (["embed", *TABLES, "--method", "spectral", "--epochs", 3, "--out", "x.csv"], "Leave out --epochs."),
        (["embed", *TABLES, "--out", "x.csv", "--save", "x.csv"], "Choose two names."),
        (["embed", "--edges", "edges.csv", "--out", "nodes.csv"], "nodes.csv already exists."),
        (["embed", "--edges", "edges.csv", "--out", "x.csv", "--save", "run"], "run already holds a run."),
    ],
)
def test_faults_are_named(arguments, message, capsys):
    run(*arguments, status=1)
    assert message in capsys.readouterr().err and not Path("x.csv").exists()


@pytest.mark.parametrize("columns", [("user_id", "item_id"), ("person", "thing")])
def test_a_run_on_two_sides_names_them_and_keeps_them(lapwave, columns):
    users, items = np.nonzero(np.random.default_rng(0).random((40, 30)) < 0.2)
    rows = ",".join(columns) + "\n" + "".join(f"u{user},i{item}\n" for user, item in zip(users, items, strict=True))
    Path("bought.csv").write_text(rows)
    said = lapwave("train", "--task", "link", "--edges", "bought.csv", "--epochs", 2, "--out", "run")
    assert f"40 ids in {columns[0]!r} and 30 ids in {columns[1]!r}" in said
    table = Path("run/report.html").read_text("utf-8").split("<h2>Likeliest new links")[1].split("</table>")[0]
    assert f">{columns[1]}</th>" in table and table.count('"row">u') == 20

    Path("later.csv").write_text(f"{rows}i3,i4\nu1,u2\ni{items[0]},u{users[0]}\n")
    assert "Left out 2 edges within a side" in lapwave("predict", "run", "--edges", "later.csv", "--out", "top.csv")
    assert read("top.csv").equals(read("run/predictions.csv"))
    Path("pairs.csv").write_text(",".join(columns) + "\ni3,i4\ni5,i6\nu5,i6\n")
    lapwave("predict", "run", "--edges", "later.csv", "--pairs", "pairs.csv", "--out", "scores.csv")
    assert (pl.read_csv("scores.csv")["probability"].fill_null(0) > 0).to_list() == [False, False, True]


def test_a_recommender_takes_a_split_serves_newcomers_and_explains(lapwave):
    rng = np.random.default_rng(0)
    users, films = np.nonzero(rng.random((90, 60)) < np.tile(0.01 + 0.5 * np.eye(3), (30, 20)))
    parts = rng.choice(["Train", "test", ""], len(users), p=[0.7, 0.2, 0.1])
    ratings = pl.DataFrame({"userId": users, "movieId": films, "stars": rng.integers(1, 6, len(users)), "part": parts})
    ratings.write_csv("ratings.csv")
    pl.DataFrame({"movieId": range(61), "genre": [f"genre {film % 3}" for film in range(61)]}).write_csv("films.csv")
    train = "train", "--task", "link", "--edges", "ratings.csv", "--nodes", "films.csv", "--model", "polynomial"
    summary = json.loads(lapwave(*train, "--split", "part", "--out", "run", "--json"))
    assert summary["edges"]["test"] == (parts == "test").sum() and "'stars'" in summary["notes"][-1]
    page = Path("run/report.html").read_text("utf-8")
    assert "The chosen filters" in page and "Given by column &#39;part&#39;" in page
    assert "'fold'" in lapwave(*train, "--split", "fold", "--out", "x", status=1)

    history = ratings.filter(userId=4).with_columns(userId=pl.lit(500))
    Path("new.csv").write_text(history.write_csv() + "500,999,3,\n")
    Path("users.csv").write_text("userId\n500\n501\n")
    said = lapwave("predict", "run", "--edges", "new.csv", "--nodes", "users.csv", "--out", "new-lists.csv")
    found, trained = pl.read_csv("new-lists.csv"), pl.read_csv("run/predictions.csv").filter(userId=4)
    assert "does not know 1 item, such as 'item:999'" in said
    assert found.filter(userId=500)["movieId"].equals(trained["movieId"])
    assert found.filter(userId=501)["movieId"].to_list() == np.argsort(-np.bincount(films), kind="stable")[:10].tolist()
    lapwave("predict", "run", "--edges", "new.csv", "--pairs", "new-lists.csv", "--out", "scores.csv")
    np.testing.assert_allclose(pl.read_csv("scores.csv")["probability"][:10], trained["probability"], rtol=1e-4)

    why = json.loads(lapwave("explain", "run", 4, "--item", trained["movieId"][1], "--json"))
    assert why == json.loads(lapwave("explain", "run", why["node"], "--item", why["suggested"], "--json"))
    assert why["probability"] == pytest.approx(trained["probability"][1], rel=1e-4)
    assert {cause["id"] for cause in why["neighbors"]} <= {f"item:{film}" for film in history["movieId"]}
    assert f"item:{trained['movieId'][0]} for user:500" in lapwave("explain", "run", 500, "--edges", "new.csv")


def test_a_link_within_one_kind_is_explained_by_neighbours(lapwave, folder):
    why = json.loads(lapwave("explain", folder / "run", "007", "--json"))
    assert why["suggested"] == read(folder / "run/predictions.csv").filter(person="007")["neighbor"][0]
    assert CLUB[why["neighbors"][0]["id"]] == 0 and not why["is_exact"]
