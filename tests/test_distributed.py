import os
import shutil
import sys
import time

import cloudpickle
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier

import monocf
from monocf import Feature, distributed
from monocf.cli.jobs.synthetic import applicants, loans

NAMES = {"card_debt": "card.debt"}  # A dot means something to Spark.
ROWS = applicants(240).rename(NAMES).to_pandas()
ROWS.loc[5, "credit_history"] = "unheard of"
ROWS.loc[7, "income"] = None


@pytest.fixture(scope="module")
def explainer():
    features = {
        "income": Feature("up", step=50, max_move="30%"),
        "card.debt": Feature("down", step=100),
        "credit_history": Feature("up", levels=["poor", "fair", "good"], max_move=1),
    }
    table = loans(600).rename(NAMES).with_columns(pl.col("credit_history").cast(pl.Enum(["poor", "fair", "good"])))
    options = {"id": "applicant_id", "ignore": ["gender"], "params": {"n_estimators": 30, "n_jobs": 2}, "folds": 0}
    return monocf.fit(table, "approved", "yes", features, **options)


def records(table):
    return pa.table(table).to_pylist()


# This comes before the Dask cluster, whose workers use CPU time even when idle.
@pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")
def test_spark_gives_the_rows_of_one_process(explainer, monkeypatch, tmp_path):
    sql = pytest.importorskip("pyspark.sql")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.warehouse.dir": str(tmp_path),
        "spark.sql.execution.arrow.maxRecordsPerBatch": "50",
    }
    rows = ROWS.assign(number=range(len(ROWS)))
    with sql.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
        frame = spark.createDataFrame(pa.table(rows)).withColumn(
            "income", sql.functions.col("income").cast("decimal(9,2)")
        )
        lazy = distributed.explain(explainer, frame.repartition(6, "credit_history"), k=2, id="number")
        assert lazy.schema["id"].dataType == frame.schema["number"].dataType
        result = lazy.toArrow().sort_by([("id", "ascending"), ("rank", "ascending")])
        assert distributed.explain(explainer, frame.filter("income < 0")).count() == 0
        timed = frame.limit(5).withColumn("at", sql.functions.timestamp_seconds("number"))
        ids = distributed.explain(explainer, timed, k=1, id="at").select("id").collect()
        assert sorted(row[0] for row in ids) == sorted(row[0] for row in timed.select("at").collect())
    assert records(result) == records(explainer.explain(rows.drop(columns="applicant_id"), k=2).to_frame())


@pytest.fixture(scope="module")
def client():
    cluster = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    with cluster.LocalCluster(dashboard_address="127.0.0.1:0", **options) as local, cluster.Client(local) as client:
        yield client


def test_dask_gives_the_rows_of_one_process(explainer, client):
    import dask.dataframe as dd

    def count_unpacking():
        from monocf import distributed

        unpack, distributed.calls = distributed._unpack, []
        distributed._unpack = lambda packed: distributed.calls.append(1) or unpack(packed)

    client.run(count_unpacking)
    frame = dd.from_pandas(ROWS, npartitions=8)
    lazy = distributed.explain(explainer, frame[frame.applicant_id > "synthetic-2000"], k=2, max_changes=2)
    result = lazy.compute().reset_index(drop=True)
    assert records(result) == records(explainer.explain(ROWS, k=2, max_changes=2).to_frame())
    assert {"already", "found", "unreadable"} <= set(result.status)
    assert max(client.run(lambda: len(sys.modules["monocf.distributed"].calls)).values()) == 1
    assert sum("monocf-explainer" in str(key) for key in lazy.optimize().dask) == 1

    # Some partitions are empty, and in the others no row has advice.
    lazy = distributed.explain(explainer, frame[frame.income > 8500])
    parts = client.compute(lazy.to_delayed(), sync=True)
    assert min(map(len, parts)) == 0 < max(map(len, parts))
    assert all(part.dtypes.equals(lazy.dtypes) for part in parts)


def test_dask_survives_a_killed_worker(explainer, client, tmp_path):
    import dask.dataframe as dd
    import psutil
    from distributed import wait

    def held(rows, gate):
        while rows.index[0] >= 120 and not gate.exists():
            time.sleep(0.01)
        return rows

    frame = dd.from_pandas(ROWS, npartitions=8)
    lazy = distributed.explain(explainer, frame.map_partitions(held, tmp_path / "open", meta=frame._meta))
    pids, tasks = client.run(os.getpid), lazy.to_delayed()
    # The held half comes second, since it would take every worker's only thread.
    wait(parts := client.compute(tasks[:4]), timeout=120)
    parts += client.compute(tasks[4:])
    # The victim holds a finished partition, which has to be worked out again.
    victim = next(workers[0] for workers in client.who_has(parts).values() if workers)
    psutil.Process(pids[victim]).kill()
    (tmp_path / "open").touch()
    result = pd.concat(client.gather(parts), ignore_index=True)
    assert victim not in client.nthreads()
    assert records(result) == records(explainer.explain(ROWS).to_frame())


def test_a_workers_models_use_one_thread_and_the_users_are_left_alone():
    table = loans(100)
    cases, outcomes = table["income", "loan_amount"].to_pandas(), (table["approved"] == "yes").to_numpy()
    boosted = xgboost.XGBClassifier(n_estimators=2, n_jobs=4).fit(cases, outcomes)
    nested = CalibratedClassifierCV(RandomForestClassifier(2, n_jobs=4), cv=2).fit(cases, outcomes)
    copies = distributed._unpack(distributed._pack([boosted, nested], cloudpickle))
    for (booster, wrapper), threads in ((copies, 1), ((boosted, nested), 4)):
        assert f'"nthread":"{threads}"' in booster.get_booster().save_config()
        assert [member.estimator.n_jobs for member in wrapper.calibrated_classifiers_] == [threads] * 2


def test_mistakes_come_to_light_before_any_work(explainer):
    frame = pytest.importorskip("dask.dataframe").from_pandas(ROWS, npartitions=2)
    with pytest.raises(monocf.DataError, match="pandas DataFrame"):
        distributed.explain(explainer, ROWS)
    with pytest.raises(monocf.DataError, match="no id column 'applicant_id'"):
        distributed.explain(explainer, frame.drop(columns="applicant_id"))
    with pytest.raises(monocf.DataError, match="no column 'income'"):
        distributed.explain(explainer, frame.drop(columns="income"))
    with pytest.raises(monocf.SettingError, match="k is 0"):
        distributed.explain(explainer, frame, k=0)
