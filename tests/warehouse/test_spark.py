"""Table formats, missing jars, lost blocks and shuffle sizes on Spark."""

import shutil
from datetime import date
from types import SimpleNamespace

import pytest
from deltalake import write_deltalake
from pyspark import SparkContext
from pyspark.sql.datasource import DataSource, DataSourceReader

import armining
from armining import InputError, OptionError, OutputError
from armining.execution.resources import open_temporary_scope
from armining.ml import FPGrowth
from armining.spark.dataframe_reader import DataFrameReader
from armining.spark.engine import SparkEngine
from armining.transactions.long_layout import compute_shuffle_task_count
from tests.cluster import reference_dataset
from tests.cluster.subprocess_runner import skip_on_spark_connect
from tests.readers.source_contents import read_source
from tests.warehouse.sample_tables import count_baskets, create_orders

pytestmark = pytest.mark.usefixtures("spark")


def list_cached_rdd_ids():
    return set(SparkContext._active_spark_context._jsc.getPersistentRDDs())


def drop_cached_blocks(retained_rdd_ids):
    for rdd_id in list_cached_rdd_ids() - retained_rdd_ids:
        SparkContext._active_spark_context._jsc.sc().unpersistRDD(rdd_id, True)


def test_tables_need_no_jar_and_spark_prunes_their_files(spark, catalog, tmp_path):
    orders = create_orders()
    write_deltalake(tmp_path / "delta", orders, partition_by=["day"])
    table = catalog.create_table("shop.orders", orders.schema)
    table.update_spec().add_identity("day").commit()
    table.append(orders)
    for directory in list(tmp_path.rglob("day=2027-01-03")):
        shutil.rmtree(directory)
    expected = [row for row in orders.to_pylist() if row["day"] == date(2027, 1, 2) and row["id"] > 9]
    where = "soundex('a') = 'A000' AND unix_date(day) = unix_date(DATE '2027-01-02') AND id > 9"
    for location, table_format in ((tmp_path / "delta", "delta"), (table.location(), "iceberg")):
        contents = read_source(location, spark, items_col="items", where=where)
        assert contents.basket_multiset == count_baskets(expected)
        assert contents.source.snapshot["format"] == table_format


@skip_on_spark_connect
def test_the_data_source_of_the_session_reads_a_fixed_version(spark, tmp_path):
    class VersionSource(DataSource, DataSourceReader):
        """Replaces Delta's jar. Its one basket has the version that was requested."""

        @classmethod
        def name(cls):
            return "delta"

        def schema(self):
            return "items array<string>"

        def reader(self, schema):
            return self

        def read(self, partition):
            yield ([self.options["versionAsOf"]],)

    for _ in range(2):
        write_deltalake(tmp_path, create_orders(3), mode="append")
    session = spark.newSession()
    session._jvm.SparkSession.setActiveSession(session._jsparkSession)
    try:
        session.dataSource.register(VersionSource)
        contents = read_source(tmp_path, session)
    finally:
        spark._jvm.SparkSession.setActiveSession(spark._jsparkSession)
        type(spark)._activeSession = type(spark)._instantiatedSession = spark
    assert (contents.item_counts, contents.source.snapshot["version"]) == ({"1": 1}, 1)


def test_errors_name_what_to_install(tmp_path):
    """The session has no S3A jar, so it cannot create a client for these paths."""
    (tmp_path / "orders.avro").write_bytes(b"Obj\x01")
    for location, options, advice in [
        ("s3a://shop/orders", {}, "hadoop-aws"),
        (tmp_path / "orders.avro", {}, "spark-avro"),
        (tmp_path, {"format": "hudi"}, "org.apache.hudi"),
        ("jdbc:postgresql://127.0.0.1/shop", {}, "spark.read.jdbc"),
    ]:
        with pytest.raises(InputError, match=advice):
            armining.mine(location, engine="spark", **options)
    model = armining.mine([["tea"]])
    with pytest.raises(OutputError, match="hadoop-aws"):
        model.save("s3a://shop/rules")
    with pytest.raises(OptionError, match="'jdbc'"):
        model.save("jdbc:postgresql://127.0.0.1/shop")


@skip_on_spark_connect
def test_the_shuffle_of_a_dataframe_is_sized_from_its_partitions(spark):
    for frame, expected_count in [
        (spark.range(0, 4000, 1, 2000), 2000),
        (spark.range(0, 4000, 1, 1).repartition(50), 50),
        (spark.range(0, 4000, 1, 1), 2),
    ]:
        with open_temporary_scope():
            selection = DataFrameReader(frame).select_columns(SparkEngine(spark), ["id"], ())
        assert compute_shuffle_task_count(selection) == expected_count


@pytest.mark.parametrize(
    ("memory", "executor_cores", "task_cores", "expected_mebibytes"),
    [(None, "4", "1", 1536), ("1g", "1", "1", 256), ("4096", "4", "2", 1280), ("16GB", "2", "1", 1536)],
)
def test_task_memory_fits_the_limit_of_a_python_worker(
    memory, executor_cores, task_cores, expected_mebibytes
):
    """Spark divides the limit among an executor's workers, and the libraries of each take 768 MiB."""
    settings = {
        "spark.executor.pyspark.memory": memory,
        "spark.executor.cores": executor_cores,
        "spark.task.cpus": task_cores,
    }
    engine = SimpleNamespace(spark=SimpleNamespace(conf=settings))
    assert SparkEngine.task_memory_bytes.func(engine) == expected_mebibytes << 20


@skip_on_spark_connect
def test_fpgrowth_recovers_lost_blocks_and_accepts_a_work_dir(spark, tmp_path):
    baskets, initial_rdd_ids = spark.createDataFrame([([1, 2],), ([1],)], ["items"]), list_cached_rdd_ids()
    model = FPGrowth(minSupport=0.5).fit(baskets)
    assert model.associationRules.count() == 1
    drop_cached_blocks(initial_rdd_ids)
    assert [tuple(row[:3]) for row in model.associationRules.collect()] == [([2], [1], 1.0)]
    itemsets = FPGrowth(minSupport=0.5, workDir=str(tmp_path)).fit(baskets).freqItemsets
    drop_cached_blocks(initial_rdd_ids)
    assert sorted(map(tuple, itemsets.collect())) == [([1], 2), ([1, 2], 1), ([2], 1)]


@skip_on_spark_connect
def test_a_loaded_model_recovers_lost_blocks_and_accepts_a_work_dir(tmp_path, caplog):
    armining.mine(reference_dataset.BASKETS, **reference_dataset.OPTIONS).save(tmp_path / "out")
    initial_rdd_ids = list_cached_rdd_ids()
    with armining.load(tmp_path / "out", engine="spark") as loaded_model:
        loaded_model.with_rules(min_confidence=0.9).unpersist()
        drop_cached_blocks(initial_rdd_ids)
        with loaded_model.with_rules(work_dir=tmp_path / "work") as model:
            drop_cached_blocks(initial_rdd_ids)
            reference_dataset.assert_model_is_exact(model)
    assert "read again" in caplog.text
    assert list((tmp_path / "work").iterdir()) == []
