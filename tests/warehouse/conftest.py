import pytest
from pyiceberg.catalog.sql import SqlCatalog

from tests.warehouse.servers import S3Server


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def catalog(tmp_path):
    """An Iceberg catalog named `tests`, with the namespace `shop`."""
    with SqlCatalog("tests", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=tmp_path.as_uri()) as catalog:
        catalog.create_namespace("shop")
        yield catalog
