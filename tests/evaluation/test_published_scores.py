from pathlib import Path

import pandas as pd

from cmgl_utils.evaluation import published_scores as module


def test_load_published_scores_preserves_every_value():
    expected = pd.read_csv(Path(module.__file__).with_suffix(".csv"), dtype={"table": str})
    for table in ("2", "3", "S1", "S2"):
        wide = module.load_published_scores("cmgl", table).set_index(
            ["cohort", "method", "fraction"]
        )
        rows = expected[(expected["paper"] == "cmgl") & (expected["table"] == table)]
        assert len(rows)
        for row in rows.itertuples():
            assert wide.at[(row.cohort, row.method, row.fraction), row.metric] == row.value
