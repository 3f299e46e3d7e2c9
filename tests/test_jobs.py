import csv
import json
import shutil
from pathlib import Path

import pytest

from jaxmc import cli
from jaxmc.jobs.config import read_config

ROOT = Path(__file__).parent.parent
SWEEP = """
seed = 7
out = "out"

[[job]]
task = "count"
model = "matchings"
source = "path:{n}"
plot = false
sweep = { n = [3, 5], fugacity = [1, 2] }
"""
SAMPLE = '[[job]]\ntask = "sample"\nmodel = "hypercube"\nsource = 40\nrepeats = 2\n'


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "")

    def run(text, *more):
        (tmp_path / "config.toml").write_bytes(text.encode())
        return cli.main(["run", str(tmp_path / "config.toml"), *map(str, more)]), capsys.readouterr().err

    return run


def rows(folder):
    with (folder / "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.quick
def test_a_sweep_writes_jobs_a_table_and_a_figure(run, tmp_path):
    assert run(SWEEP)[0] == 0
    assert [(row["n"], row["fugacity"], row["value"]) for row in rows(tmp_path / "out")] == [
        ("3", "1", "3"), ("3", "2", "5"), ("5", "1", "8"), ("5", "2", "21"),
    ]  # fmt: skip
    records = [json.loads(path.read_text()) for path in (tmp_path / "out/jobs").iterdir()]
    assert sorted(record["settings"]["source"] for record in records) == ["path:3", "path:3", "path:5", "path:5"]
    assert (tmp_path / "out/plots/count-against-n.png").read_bytes().startswith(b"\x89PNG")


def test_only_what_is_missing_changed_or_damaged_runs_again(run, tmp_path):
    (tmp_path / "graph.txt").write_text("0 1\n1 2\n")
    config = SWEEP + '[[job]]\ntask = "count"\nmodel = "trees"\nsource = "graph.txt"\n'
    assert "ran 5 of 5" in run(config)[1]
    assert "ran 0 of 5" in run(config.replace("[1, 2]", "[2.0, 1]"))[1]
    assert "ran 2 of 7" in run(config.replace("[3, 5]", "[4, 3, 5]"))[1]
    (tmp_path / "graph.txt").write_text("0 1\n1 2\n2 0\n")
    assert "ran 1 of 5" in run(config)[1]
    assert rows(tmp_path / "out")[-1]["value"] == "3"
    (tmp_path / "out/jobs" / f"{rows(tmp_path / 'out')[0]['id']}.json").write_text('{"format": 1, "sett')
    assert "ran 1 of 5" in run(config)[1]
    assert len(list((tmp_path / "out/jobs").glob("*.damaged-*"))) == 1


def test_seeds_follow_from_settings_not_places(run, tmp_path):
    run("seed = 7\n" + SAMPLE, "--out", tmp_path / "alone")
    run(SWEEP + SAMPLE)
    seeds = [row["seed"] for row in rows(tmp_path / "alone")]
    assert seeds == [row["seed"] for row in rows(tmp_path / "out")[-2:]]
    assert seeds[0] != seeds[1]


def test_a_config_with_no_seed_gets_a_fresh_one_and_keeps_it(run, tmp_path):
    for folder in ("a", "b"):
        run(SAMPLE, "--out", tmp_path / folder)
    assert rows(tmp_path / "a")[0]["seed"] != rows(tmp_path / "b")[0]["seed"]
    assert "ran 0 of 2" in run(SAMPLE, "--out", tmp_path / "a")[1]


def test_a_config_as_windows_saves_it(run, tmp_path):
    text = "\ufeff" + SWEEP.replace("\n", "\r\n").replace("model", "Model").replace("count", "Count")
    assert run(text)[0] == 0
    assert "ran 0 of 4" in run(SWEEP)[1]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("plot", "rel_eror", "did you mean 'rel_error'"),
        ("seed", "sead", "did you mean 'seed'"),
        ("fugacity", "fugacty", "did you mean 'fugacity'"),
        ("[1, 2]", "[1, nan]", "finite"),
        ("[1, 2]", "2", "list of values"),
        ("{n}", "{m}", "{m}"),
        ("plot = false", "confidence = 95", "between 0 and 1"),
        ("plot = false", 'by_size = "no"', "true or false"),
        ("path:{n}", "lost{n}.txt", "no such file"),
        ('"count"', "count", "line 6"),
        ('task = "count"', "", "task is missing"),
        ("[[job]]", "[job]", "[[job]]"),
    ],
)
def test_a_bad_config_touches_nothing(run, tmp_path, old, new, cause):
    status, message = run(SWEEP.replace(old, new))
    assert (status, len(message.splitlines())) == (2, 1)
    assert cause in message
    assert [path.name for path in tmp_path.iterdir()] == ["config.toml"]


def test_a_failed_job_is_recorded_and_the_rest_go_on(run, tmp_path):
    config = 'out = "out"\n[[job]]\ntask = "analyze"\nmodel = "hypercube"\nlabel = "=1+1"\nsweep = { source = [99, 2] }'
    assert run(config)[0] == 1
    failed, done = rows(tmp_path / "out")
    assert (failed["status"], done["status"], done["n_states"], done["label"]) == ("failed", "done", "4", "'=1+1")
    assert "too large" in failed["reason"]


def test_other_peoples_files_are_not_overwritten(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/results.csv").write_text("mine")
    assert run(SWEEP)[0] == 2
    assert (tmp_path / "out/results.csv").read_text() == "mine"


def test_a_stored_run_of_format_1_opens_and_a_newer_one_is_refused(run, tmp_path):
    stored = Path(__file__).parent / "stored" / "format-1"
    shutil.copytree(stored, tmp_path / "out")
    config = (stored / "config.toml").read_text()
    assert "ran 0 of 5" in run(config, "--out", tmp_path / "out")[1]
    assert rows(tmp_path / "out") == rows(stored)
    path = next((tmp_path / "out/jobs").iterdir())
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    status, message = run(config, "--out", tmp_path / "out")
    assert status == 2
    assert "format 99" in message


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.toml")), ids=lambda path: path.stem)
def test_the_shipped_configs_are_valid(path):
    assert read_config(path).jobs
