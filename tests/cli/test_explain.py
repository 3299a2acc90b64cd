import io
import os
import random
import signal
import sys
import time
from pathlib import Path

import polars as pl
import processes
import pytest
from polars.testing import assert_frame_equal

import monocf
from monocf.cli.jobs.synthetic import applicants
from monocf.decision.decision import Decision
from monocf.tables import Checkpoint, read_table

ROWS = applicants()
EXPLAIN = ("explain", "loan.mcf", "applicants.csv")
pytestmark = pytest.mark.usefixtures("few_trees")


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ((), {}),
        (("-k", "all", "--max-changes", 2, "--all-corners"), {"k": None, "max_changes": 2, "distinct": False}),
        (("--max-changes", "all", "--time-limit", "none", "--threads", 1), {"max_changes": None}),
        (("--method", "mbc", "--batch-size", 300), {"method": "mbc"}),
        (("--lock", "income", "--lock", "card_debt"), {"features": {"income": "never", "card_debt": "never"}}),
        (("--features", "limits.toml"), {"features": {"income": {"change": "up", "max_move": 100}}}),
    ],
)
def test_the_output_is_what_python_gives(demo, words, options):
    Path("limits.toml").write_text("income = { max_move = 100 }")
    printed = demo(*EXPLAIN, "-o", "out.parquet", *words).stdout
    expected = monocf.load("loan.mcf").explain(ROWS, **options)
    assert_frame_equal(pl.read_parquet("out.parquet"), expected.to_frame())
    assert printed.endswith(f"500 rows: {', '.join(f'{n} {status}' for status, n in expected.counts().items())}\n")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "xlsx"])
def test_every_format_holds_the_same_advice(demo, suffix):
    demo("explain", "loan.mcf", "-", "-o", f"out.{suffix}", stdin=ROWS[:30].write_csv())
    expected = monocf.load("loan.mcf").explain(ROWS[:30]).to_frame()
    assert_frame_equal(read_table(f"out.{suffix}")["id", "status", "advice"], expected["id", "status", "advice"])


def test_without_an_id_column_ids_count_through_the_file(demo):
    result = demo("explain", "loan.mcf", "-", "-o", "-", "-k", 1, "--batch-size", 230, stdin=ROWS[:, 1:].write_csv())
    assert pl.read_csv(io.StringIO(result.stdout))["id"].to_list() == list(range(500))
    assert result.stderr.count("no column 'applicant_id'") == 1
    assert "500 rows" in result.stderr


def test_advice_is_printed_for_people(demo):
    printed, first = demo(*EXPLAIN, "--batch-size", 7, "--show", 20).stdout, monocf.load("loan.mcf").explain(ROWS[:20])
    assert [line.split()[0] for line in printed.splitlines() if line.startswith("synthetic")] == [x.id for x in first]
    assert all(answer.advice in printed for explanation in first for answer in explanation.counterfactuals)
    assert printed.splitlines()[-1].startswith("500 rows: ")


def test_diagnoses_and_reasons_stand_by_their_rows(demo):
    rows, explainer = ROWS[:40], monocf.load("loan.mcf")
    rows.write_csv("applicants.csv")
    printed = demo(*EXPLAIN, "--diagnose", "--reasons").stdout
    demo(*EXPLAIN, "--diagnose", "--reasons", "--batch-size", 2, "-o", "out.parquet")
    result, diagnoses = pl.read_parquet("out.parquet").unique("id", maintain_order=True), explainer.diagnose(rows)
    assert "impossible" in result["status"]
    added = ["id", "best_probability", "best_advice", "blockers", "loosening"]
    assert_frame_equal(result[added], diagnoses.to_frame()[added])
    assert all(sentence in printed for diagnosis in diagnoses for sentence in diagnosis.summary)
    for row, reasons in zip(result.iter_rows(named=True), explainer.reasons(rows), strict=True):
        texts = [] if row["status"] == "already" else [reason.text for reason in reasons.reasons]
        assert [text for n in range(1, 5) if (text := row[f"reason_{n}"])] == texts
        assert all(text in printed for text in texts)


def test_a_bad_row_stops_no_other_and_no_rows_is_no_error(demo):
    ROWS[:3].with_columns(income=pl.Series(["4000", "lots", "5000"])).write_csv("applicants.csv")
    assert "income is 'lots'" in demo(*EXPLAIN).stdout
    ROWS.clear().write_csv("applicants.csv")
    assert demo(*EXPLAIN, "-o", "out.csv", "--diagnose", "--reasons").stdout.endswith("0 rows\n")
    assert Path("out.csv").read_text().startswith("id,status,")


def test_a_ragged_row_and_unneeded_twin_columns_stop_no_other(demo):
    header, *lines = ROWS[:4].write_csv().splitlines()
    lines[1] = lines[1].replace(",", ",1,", 1)
    Path("applicants.csv").write_text(f"{header},note,note\n" + "".join(f"{line},a,b\n" for line in lines))
    assert "Row 3 has 11 cells" in demo(*EXPLAIN, "-k", 1, "-o", "out.parquet").stderr
    result, expected = pl.read_parquet("out.parquet"), monocf.load("loan.mcf").explain(ROWS[:4], k=1).to_frame()
    assert_frame_equal(result[[0, 2, 3]], expected[[0, 2, 3]])
    assert result["id", "status"].row(1) == (ROWS["applicant_id"][1], "unreadable")
    assert result["message"][1] == "In the file, row 3 should have 10 cells, not 11."


def test_a_blank_is_unreadable_until_the_model_is_trained_with_some(demo):
    def second_row():
        demo("explain", "loan.mcf", "rows.csv", "-k", 1, "-o", "out.csv")
        return pl.read_csv("out.csv").row(1, named=True)

    ROWS[:3].with_columns(income=pl.Series(["4000", "n/a", "5000"])).write_csv("rows.csv")
    row = second_row()
    assert row["status"] == "unreadable"
    assert "income" in row["message"]
    pl.read_csv("loans.csv").with_columns(pl.col("income").shift()).write_csv("loans.csv")
    demo("fit", "loans.csv", "--spec", "spec.toml", "-o", "loan.mcf")
    assert second_row()["status"] != "unreadable"


def test_an_answer_that_the_model_rejects_exits_1(demo, monkeypatch):
    validate = Decision.validate
    monkeypatch.setattr(Decision, "validate", lambda *given: (lambda p, valid: (p, valid & False))(*validate(*given)))
    assert " error" in demo(*EXPLAIN, "-o", "out.csv", status=1).stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((*EXPLAIN, "-k", "0"), "-k is '0'"),
        ((*EXPLAIN, "--time-limit", "nan"), "--time-limit is 'nan'"),
        ((*EXPLAIN, "--method", "exat"), "Did you mean 'exact'"),
        ((*EXPLAIN, "--lock", "incom"), "Did you mean 'income'"),
        ((*EXPLAIN, "--resume"), "--resume needs -o"),
        ((*EXPLAIN, "-o", "applicants.csv"), "also an input"),
        ((*EXPLAIN, "-o", "out.txt"), "Cannot tell the format"),
        (("explain", "loan.mcf", "-", "-o", "out.csv", "--resume"), "a pipe"),
        (("explain", "loan.mcf", "absent.csv"), "Cannot read 'absent.csv'"),
        (("explain", "applicants.csv", "loan.mcf"), "applicants.csv"),
        (("explain", "loan.mcf", "renamed.csv"), "no column 'income'. Did you mean 'incomes'"),
    ],
)
def test_mistakes_exit_2(demo, words, message):
    ROWS.rename({"income": "incomes"}).write_csv("renamed.csv")
    result = demo(*words, status=2)
    assert result.stderr.startswith("Error: ")
    assert message in result.stderr


def test_resume_refuses_another_job_and_keeps_the_saved_work(demo, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    words = (*EXPLAIN, "-o", "out.csv", "--batch-size", 200)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "finish", interrupt)
        assert "--resume" in demo(*words, status=130).stderr
    for other in (("-k", 2), ("--batch-size", 100), ("--lock", "income"), ("--reasons",), ("--decimal", "point")):
        assert "the options changed" in demo(*words, "--resume", *other, status=2).stderr
    demo(*words, "--method", "exat", status=2)
    ROWS[1:].write_csv("fewer.csv")
    assert "the input changed" in demo(*words[:2], "fewer.csv", *words[3:], "--resume", status=2).stderr
    monocf.fit(pl.read_csv("loans.csv")[:99], "approved", "yes", {"income": "up"}, folds=0).save("other.mcf")
    assert "the model changed" in demo("explain", "other.mcf", *words[2:], "--resume", status=2).stderr
    assert "Resuming after 500 rows" in demo(*words, "--resume", "--threads", 1).stderr


@pytest.mark.parametrize(("room", "kept"), [(2_000, 0), (60_000, 10)])
def test_a_full_disk_leaves_the_earlier_output_and_work_to_resume(demo, room, kept):
    resource = pytest.importorskip("resource")
    words = (*EXPLAIN, "--batch-size", 50, "--resume", "-o", "out.csv")
    demo(*EXPLAIN, "-o", "unbroken.csv")
    Path("out.csv").write_text("earlier")
    before, limits = set(Path().iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    # The system then refuses writes part-way, as a full disk does: in the first batch, or in the output itself.
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        result = demo(*words, status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.stdout, "Cannot write" in result.stderr) == ("", True)
    assert Path("out.csv").read_text() == "earlier"
    assert set(Path().iterdir()) - before <= {Path("out.csv.partial")}
    assert len(list(Path().glob("out.csv.partial/*.batch"))) == kept
    demo(*words)
    assert Path("out.csv").read_bytes() == Path("unbroken.csv").read_bytes()


def test_an_interrupt_that_python_drops_still_stops_the_job(demo, monkeypatch):
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    add = Checkpoint.add
    monkeypatch.setattr(Checkpoint, "add", lambda self, frame: (add(self, frame), Interrupted()))
    stopped = demo(*EXPLAIN, "--batch-size", "30", "-o", "out.csv", status=130)
    assert "for --resume" in stopped.stderr
    assert not Path("out.csv").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")
def test_killed_at_random_points_it_resumes_to_the_same_result(demo):
    applicants(1200)[:, 1:].write_csv("applicants.csv")
    words = [*EXPLAIN, "--batch-size", "30", "--resume", "-o"]
    unbroken = demo(*EXPLAIN, "-o", "unbroken.csv").stdout
    chance = random.Random(0)
    points = sorted(chance.sample(range(15), 3))
    for batch, how in zip(points, (signal.SIGKILL, signal.SIGINT, signal.SIGKILL), strict=True):
        process = processes.start("stderr.txt", "-m", "monocf", *words, "out.csv")
        while not Path(f"out.csv.partial/{batch:08}.batch").exists():
            assert process.is_alive(), Path("stderr.txt").read_text()
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.01))
        os.kill(process.pid, how)
        assert processes.finish(process) == (130 if how == signal.SIGINT else -how)
        assert "Traceback" not in Path("stderr.txt").read_text()
        assert not Path("out.csv").exists()
    resumed = demo(*words, "out.csv")
    assert "Resuming after" in resumed.stderr
    assert resumed.stdout == unbroken.replace("unbroken.csv", "out.csv")
    assert Path("out.csv").read_bytes() == Path("unbroken.csv").read_bytes()
    assert not Path("out.csv.partial").exists()
