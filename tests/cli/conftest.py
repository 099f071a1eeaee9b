import pytest

from armining.cli import main
from tests.presentation.sample_rules import SHOP_BASKETS


@pytest.fixture(scope="session")
def shop_directory(tmp_path_factory):
    """A directory with baskets.csv, and the model that the command line mined from it."""
    directory = tmp_path_factory.mktemp("shop")
    (directory / "baskets.csv").write_text("".join(",".join(basket) + "\n" for basket in SHOP_BASKETS) + "\n")
    flags = ["--no-header", "--min-count", "2", "--max-consequent", "1", "--engine", "local", "--quiet"]
    assert main(["mine", directory / "baskets.csv", "--output", directory / "model", *flags]) == 0
    return directory
