"""A folder of letters under a kill, a second run and a fork."""

import multiprocessing
import os
import signal

import pytest
from stumps import income_and_debt, whole_numbers

from monocf import Explainer, MonocfError
from monocf.explainer.core import problem_of
from monocf.notices.folder import write_folder
from monocf.notices.notices import NoticeWriter

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]
ROWS = [{"income": 40, "debt": 20}, {"income": 30, "debt": 50}]


@pytest.fixture(scope="module")
def lender():
    return Explainer(income_and_debt(), whole_numbers("income", "debt"), {"income": "up"})


def in_a_fork(work):
    process = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    process.start()
    process.join(60)
    process.kill()
    return process.exitcode


@pytest.mark.parametrize(("exists_at_first", "exists_later"), [(False, False), (False, True), (True, True)])
def test_the_next_run_removes_what_a_killed_one_left(lender, tmp_path, exists_at_first, exists_later):
    folder, entries = tmp_path / "out", list(NoticeWriter(problem_of(lender)).entries(ROWS))

    def batches():
        yield entries
        os.kill(os.getpid(), signal.SIGKILL)

    if exists_at_first:
        folder.mkdir()
    assert in_a_fork(lambda: write_folder(batches(), folder, "x", False)) == -signal.SIGKILL
    assert len(list(tmp_path.rglob("*.html"))) == 2
    if exists_later:
        folder.mkdir(exist_ok=True)
    lender.notices(ROWS[:1]).save(folder)
    assert sorted(x.name for x in tmp_path.rglob("*")) == ["0.html", "codes.csv", "out"]


def test_a_second_run_leaves_one_that_is_at_work_alone(lender, tmp_path):
    def batches():
        yield NoticeWriter(problem_of(lender)).entries(ROWS)
        with pytest.raises(MonocfError, match="Another process is writing"):
            lender.notices(ROWS[:1]).save(tmp_path / "out")

    write_folder(batches(), tmp_path / "out", "x", False)
    assert sorted(x.name for x in tmp_path.rglob("*")) == ["0.html", "1.html", "codes.csv", "out"]


def test_a_forked_worker_saves_after_its_parent_has(lender, tmp_path):
    notices = lender.notices(ROWS)
    notices.save(tmp_path / "parent")
    assert in_a_fork(lambda: notices.save(tmp_path / "child")) == 0
    assert (tmp_path / "child/codes.csv").read_bytes() == (tmp_path / "parent/codes.csv").read_bytes()
