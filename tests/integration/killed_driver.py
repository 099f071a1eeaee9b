"""A driver that is killed with its JVM while it publishes: killed_driver.py DIRECTORY RUN_ID KILL_POINT.

DIRECTORY/job.json has the targets and Spark's settings. The driver first verifies the result at each target,
and appends their run IDs to DIRECTORY/run_ids. One thread saves to each target, so one kill interrupts all.
"""

import json
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import armining
from armining import limits
from armining.persistence.commit_protocol import DirectoryCommitProtocol
from armining.persistence.commit_records import CommitRecord
from armining.spark.catalog_commit import CatalogStore
from tests.cluster import reference_dataset
from tests.cluster.fault_injection import create_cluster_session


def load_verified_run_id(target):
    with armining.load(target) as model:
        reference_dataset.assert_model_is_exact(model)
        return model.summary["run_id"]


def run_driver(directory, run_id, kill_point):
    job = json.loads((directory / "job.json").read_text())
    spark, targets = create_cluster_session("local[2]", directory, job["settings"]), job["targets"]
    if not (directory / "run_ids").exists():
        with armining.mine(job["input"], run_id="old", **reference_dataset.OPTIONS) as model:
            for target in targets:
                model.save(target)
    with (directory / "run_ids").open("a") as file:
        print(*map(load_verified_run_id, targets), file=file)

    barrier = threading.Barrier(len(targets), lambda: os.killpg(0, signal.SIGKILL), timeout=300)
    if kill_point == "before-commit":
        CommitRecord.from_manifest = lambda *_: barrier.wait()
    elif kill_point == "after-commit":
        DirectoryCommitProtocol._finalize_commit = CatalogStore._finalize_commit = lambda *_: barrier.wait()
    with (
        armining.mine(job["input"], run_id=run_id, **reference_dataset.OPTIONS) as model,
        ThreadPoolExecutor() as pool,
    ):
        list(pool.map(lambda target: model.save(target, overwrite=True), targets))
        assert list(map(load_verified_run_id, targets)) == [run_id] * len(targets)
        assert spark.table("basket_rules").count() == model.summary["rules"]


if __name__ == "__main__":
    assert os.getpgrp() == os.getpid(), "the driver must lead its own process group"
    limits.MAX_DRIVER_STAGE_BYTES = 0  # executors write the files
    run_driver(Path(sys.argv[1]), *sys.argv[2:])
