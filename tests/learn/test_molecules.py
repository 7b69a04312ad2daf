"""Molecules from SMILES, and whole graphs whose edges have columns."""

import itertools
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import lapwave as lw
from lapwave.errors import InputError
from lapwave.jobs.explain import explain_run
from lapwave.jobs.explanation_text import describe
from lapwave.jobs.predicting import predict_from_run
from lapwave.jobs.sources import source_of
from lapwave.jobs.training import train_run

pytest.importorskip("rdkit")

from lapwave.data.dataset import EDGE, Cases
from lapwave.data.molecules import atoms, descriptors, graphs
from lapwave.io.molecules import read_molecules

RINGS = ["c1ccccc1", "C1CCCCC1", "C1CCCC1", "c1ccncc1", "C1CCOC1", "C1CC1", "c1ccsc1", "C1CCNCC1", "C1CCC1", "c1ccoc1"]
SIDES = ["C", "CC", "ClC", "ClCC", "ClC(Cl)", "OC", "ClC(Cl)(Cl)", "NCC", "ClCC(Cl)", "CCC"]
SMILES = [side + ring for ring, side in itertools.product(RINGS, SIDES)]
CHLORINES = np.array([each.count("Cl") + len(each) / 100 for each in SMILES]) + np.arange(100) / 1e4


def test_atoms_bonds_and_descriptors_of_known_molecules():
    data = graphs.as_dataset([graphs.parse("[Na+]"), graphs.parse(" O=C([O-])c1ccccc1 ")], Cases("graph"))
    (frame,), bonds = data.features, data.relations[EDGE]
    assert data.graph.sizes.tolist() == [1, 9]
    assert frame["element"].to_list() == ["Na", "O", "C", "O", *"CCCCCC"]
    assert frame.select("charge", "hydrogens", "ring", "aromatic").rows()[3:6] == [
        ("q-1", "H0", "r0", 0),
        ("q0", "H0", "r6", 1),
        ("q0", "H1", "r6", 1),
    ]
    edges = data.graph.messages()
    assert list(zip(edges.source.tolist(), edges.target.tolist(), bonds.columns["bond"], strict=False))[:4] == [
        (1, 2, "DOUBLE"),
        (2, 3, "SINGLE"),
        (2, 4, "SINGLE"),
        (4, 5, "AROMATIC"),
    ]
    rows, measures, _ = data.cases.descriptors
    assert measures == len(descriptors.NAMES) == 107
    assert rows[:, 0] == pytest.approx([22.99, 121.11], abs=0.01)
    assert np.isfinite(rows).all()


def test_no_part_of_a_smiles_is_dropped_unnoticed():
    assert [graphs.parse(each) for each in ("CCO\nN", "CCO°", "éCC", "CC O")] == [None] * 4
    assert graphs.parse("\xa0CCO\u200b\n").GetNumAtoms() == 3


@pytest.mark.parametrize(
    "forms",
    [
        ("CCN(CC)CCc1c[nH]c2ccccc12", "OS(=O)(=O)c1ccccc1.CCN(CC)CCc1c[nH]c2ccccc12"),
        ("CC(=O)O", "CC(=O)[O-].[Na+]", "[2H]CC(=O)O"),
        ("CN1CCCC1c1cccnc1", "C[NH+]1CCC[C@H]1c1cccnc1.[Cl-]"),
        ("c1ccccc1-c1nnn[nH]1", "Cc1ccccc1-c1nn[nH]n1", "c1ccccc1-c1nnn[n-]1.[K+]"),
        ("Oc1ccccn1", "O=c1cccc[nH]1"),
        ("CC1CCCCC1", "O[CH:1]1CCCCC1", "*C1CCCCC1"),
        ("CCO.CCN", "CCN.CCO"),
    ],
)
def test_the_forms_of_a_compound_share_their_scaffold(forms):
    *own, benzene, propanol, wildcard = graphs.scaffolds(list(map(graphs.parse, [*forms, "c1ccccc1", "CCCO", "*CC"])))
    assert len(set(own)) == 1
    assert len({own[0], benzene, propanol, wildcard}) == 4


def test_a_scaffold_that_would_overfill_the_test_is_trained_on():
    smiles = ["C" * size + "c1ccccc1" for size in range(1, 16)] + ["C" * size for size in range(1, 26)]
    data = graphs.as_dataset(list(map(graphs.parse, smiles)), Cases("graph", np.arange(40.0)))
    for seed in range(6):
        model = lw.GraphRegressor("mlp", hidden=2, epochs=1, baselines=False, seed=seed).fit_dataset(data)
        assert model.split_.train[:15].tolist() == list(range(15))
        assert model.split_.sizes == {"train": 30, "validation": 5, "test": 5}


def test_the_folded_counts_are_those_of_a_narrower_fingerprint():
    molecule = graphs.parse("CC(=O)Oc1ccccc1C(=O)O")
    narrow = descriptors.rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1024)
    assert (descriptors.describe([molecule]).rows[0, 107:] == narrow.GetCountFingerprintAsNumPy(molecule)).all()


def test_labels_with_gaps_are_learnt_from_every_molecule_and_scored_on_unseen_ones():
    y = np.array([["Cl" in each, "N" in each] for each in SMILES], float)
    y[::3, 0] = y[1::4, 1] = np.nan
    model = lw.GraphClassifier(hidden=8, layers=1, epochs=2, baselines=False).fit(SMILES, y)
    tried = {entry["model"] for entry in model.summary_["leaderboard"]}
    assert tried >= {"Gaussian process", "extra trees", "gine with descriptors"}
    assert model.summary_["fitted_on"] == ["train", "validation", "test"]
    test = model.split_.test
    known = test[~np.isnan(y[test, 0])]
    chlorine = model.summary_["targets"][0]
    assert chlorine["cases"] == len(known)
    assert chlorine["scores"]["roc_auc"] == roc_auc_score(y[known, 0], model.predictions_[known, 0]) > 0.95


def test_a_stored_run_still_predicts_the_same(lapwave):
    folder = Path(__file__).parents[1] / "cli/stored_runs/v3"
    lapwave("predict", folder / "molecules", "--graphs", folder / "molecules.csv", "--out", "p.csv")
    assert_frame_equal(pl.read_csv("p.csv"), pl.read_csv(folder / "expected-molecules.csv"), abs_tol=1e-4)


def test_an_atom_is_taken_out_with_hydrogens_in_its_place():
    acid = graphs.parse("OC(=O)c1cc[nH]c1")
    found = [graphs.Chem.CanonSmiles(atoms.without_atom(acid, place)) for place in (0, 2, 6)]
    assert found == [graphs.Chem.CanonSmiles(each) for each in ("O=Cc1cc[nH]c1", "OCc1cc[nH]c1", "C=CC(=C)C(=O)O")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("molecules")
    smiles = [*SMILES[:5], "C1CC", "C(C)(C)(C)(C)C", "No data", *SMILES[5:]]
    target = [*CHLORINES[:5], 1.0, 1.0, 1.0, *CHLORINES[5:]]
    table = pl.DataFrame({"grade": ["B", "C"] * 51 + ["N"], "Structure": smiles, "y": target, "copy of y": target})
    table.write_csv(folder / "in.csv", separator=";")
    said = []
    given = {"graphs": folder / "in.csv", "target": ["y"]}
    settings = {"hidden": 16, "layers": 2, "epochs": 8}
    summary = train_run(given, None, settings, folder / "run", False, [], lambda *lines: said.extend(lines))
    return folder, summary, "\n".join(said), pl.read_csv(folder / "run/predictions.csv")


def test_rows_that_do_not_parse_are_named_and_keep_their_place(run):
    _, _, said, predictions = run
    assert predictions["prediction"].is_null().arg_true().to_list() == [5, 6, 7]
    assert predictions["Structure"].drop_nulls().to_list()[8:] == SMILES[5:]
    for line, cause in (7, "no valid SMILES"), (8, "valence"), (9, "no valid SMILES"):
        assert any(f"line {line}" in each and cause in each for each in said.splitlines()), said
    assert "Not used, since a molecule's inputs come from its structure: 'grade', 'copy of y'" in said


def test_the_split_keeps_scaffolds_apart_and_the_score_is_that_of_the_predictions(run):
    _, summary, _, predictions = run
    read = predictions.drop_nulls()
    assert all(len(set(parts)) == 1 for parts in read["split"].to_numpy().reshape(len(RINGS), -1))
    is_test = (read["split"] == "test").to_numpy()
    errors = (read["prediction"].to_numpy() - CHLORINES)[is_test]
    assert summary["test"] == pytest.approx(1 - np.mean(errors**2) / CHLORINES[is_test].var(), abs=1e-4)
    assert summary["metric"] == "r2" and summary["test"] > 0.8
    assert "fingerprints and descriptors" in summary["baselines"]


def test_a_saved_run_predicts_from_smiles_alone_in_any_order(run):
    folder, _, _, predictions = run
    smiles, expected, _ = predictions.filter(split="train")[::-4]
    (folder / "new.csv").write_text("\n".join(smiles) + "\n")
    predict_from_run(folder / "run", {"graphs": folder / "new.csv"}, {}, None, folder / "out.csv", False, print)
    np.testing.assert_allclose(pl.read_csv(folder / "out.csv")["prediction"], expected, atol=1e-4)
    np.testing.assert_allclose(lw.load(folder / "run").predict(smiles), expected, atol=1e-4)


@pytest.mark.parametrize("line", ["{0}\t{1}", "{0} {1}", "{1},{0}"])
def test_a_file_without_a_header_keeps_its_first_molecule(tmp_path, line):
    names = {"CCOC(C)=O": "acetate", "CCCO": "propanol", "c1ccccc1": "benzene"}
    (tmp_path / "new.smi").write_text("".join(line.format(*pair) + "\n" for pair in names.items()))
    data = read_molecules(source_of({"graphs": tmp_path / "new.smi"}))
    assert (data.rows.ids.to_list(), data.graph.sizes.tolist()) == (list(names), [6, 4, 6])


def test_the_atom_behind_a_prediction_is_named(run):
    explanation, _ = explain_run(run[0] / "run", "CCC(Cl)c1ccccc1", {}, None, label=None, top=2)
    first = explanation.atoms[0]
    assert (first.number, first.element, first.where) == (4, "Cl", "CCC([Cl:4])c1ccccc1")
    assert first.without == pytest.approx(lw.load(run[0] / "run").predict(["CCCc1ccccc1"])[0], abs=1e-4)
    assert "CCC([Cl:4])c1ccccc1" in "\n".join(describe(explanation))


def test_mistakes_are_named(tmp_path, run):
    (tmp_path / "two.csv").write_text("a,b,y\n" + "".join(f"{s},{s}O,{i}\n" for i, s in enumerate(SMILES[:9])))
    with pytest.raises(InputError, match="'a', 'b' all hold SMILES"):
        train_run({"graphs": tmp_path / "two.csv", "target": ["y"]}, None, {}, tmp_path / "run", False, [], print)
    with pytest.raises(InputError, match=r"1 \('C\('"):
        lw.GraphRegressor().fit(["CC", "C("], [1.0, 2.0])
    with pytest.raises(InputError, match="Give it SMILES"):
        lw.load(run[0] / "run").predict([lw.graph.path(3)])


def test_what_only_the_edges_columns_tell_is_learnt_from_tables_in_any_order(tmp_path):
    rng = np.random.default_rng(0)
    kinds = rng.choice(["single", "double"], (120, 4), p=[0.85, 0.15])
    rows = [(f"g{g}", k, k + 1, kinds[g, k]) for g in range(120) for k in range(4)]
    bonds = pl.DataFrame(rows, ["graph", "source", "target", "bond"], orient="row")
    bonds.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "bonds.csv")
    labels = np.where((kinds == "double").any(1), "yes", "no")
    pl.DataFrame({"graph": [f"g{g}" for g in range(120)], "y": labels}).write_csv(tmp_path / "graphs.csv")
    given = {"edges": tmp_path / "bonds.csv", "graphs": tmp_path / "graphs.csv", "target": ["y"]}
    settings = {"model": "gine", "hidden": 8, "layers": 1, "epochs": 30, "baselines": False}
    train_run(given, None, settings, tmp_path / "run", False, [], print)
    bonds.write_csv(tmp_path / "sorted.csv")
    predict_from_run(tmp_path / "run", {"edges": tmp_path / "sorted.csv"}, {}, None, tmp_path / "out.csv", False, print)
    assert pl.read_csv(tmp_path / "out.csv")["prediction"].to_list() == labels.tolist()


@pytest.mark.parametrize("layout", ["tu", "ogb"])
def test_what_only_the_edges_columns_tell_is_learnt_from_a_data_set(tmp_path, layout):
    kinds = np.random.default_rng(0).choice(2, (120, 2), p=[0.7, 0.3])
    ends = np.tile([[0, 1], [1, 2]], (120, 1))
    if layout == "tu":
        ends += np.arange(1, 360, 3).repeat(2)[:, None]
        tables = {
            "set_A.txt": np.vstack([ends, ends[:, ::-1]]),
            "set_edge_labels.txt": np.tile(kinds.ravel(), 2),
            "set_graph_indicator.txt": np.arange(1, 121).repeat(3),
            "set_graph_labels.txt": kinds.max(1),
        }
    else:
        tables = {
            "raw/edge.csv.gz": ends,
            "raw/edge-feat.csv.gz": kinds.ravel(),
            "raw/num-node-list.csv.gz": np.full(120, 3),
            "raw/num-edge-list.csv.gz": np.full(120, 2),
            "raw/graph-label.csv.gz": kinds.max(1),
        }
    for name, table in tables.items():
        (path := tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, table, "%d", ",")
    settings = {"model": "gine", "hidden": 8, "layers": 1, "epochs": 15, "learning_rate": 0.03, "baselines": False}
    train_run({"dataset": str(tmp_path / "set")}, None, settings, tmp_path / "run", False, [], print)
    assert pl.read_csv(tmp_path / "run/predictions.csv")["prediction"].to_list() == kinds.max(1).tolist()


def test_molecules_without_rings_are_not_counted_as_scaffolds(tmp_path):
    pl.DataFrame({"smiles": [*SMILES[:30], "CCCO", "CCCCN"], "y": CHLORINES[:32]}).write_csv(tmp_path / "m.csv")
    notes = " ".join(map(str, read_molecules(source_of({"graphs": tmp_path / "m.csv", "target": ["y"]})).notes))
    assert "Found 3 scaffolds" in notes and "split at random: 2 molecules" in notes
