"""The report as a file."""

import random
import re

from armining import limits
from armining.cli import main
from tests.presentation.sample_rules import enumerate_rules, save_rules


def test_oversized_report_is_reduced_and_states_its_rule_count(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REPORT_BYTES", 10_000)
    generator = random.Random(0)
    baskets = [[generator.randbytes(1000).hex(), letter] for letter in "abcdefghijklmnop"]
    directory = save_rules(tmp_path / "model", enumerate_rules(baskets))
    assert main(["report", directory, "--output", str(tmp_path / "shop.html")]) == 0
    page = (tmp_path / "shop.html").read_text()
    assert re.search(r"The \d+ of highest lift among 32 rules\.", page)
    assert len(re.search(r'<script id="data".*?>(.*?)<', page)[1]) <= 10_000

    assert main(["report", directory, "--output", str(tmp_path / "all.html"), "--top", "32"]) == 0
    assert "among 32 rules" not in (tmp_path / "all.html").read_text()
