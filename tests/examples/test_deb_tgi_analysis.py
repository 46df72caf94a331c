import numpy as np
import pytest

import apportion as ap
from apportion.examples.deb_tgi.analysis import main


@pytest.mark.slow
def test_the_analysis_finds_what_the_formulas_imply(tmp_path, capsys):
    main(tmp_path)
    assert "only through dependence" in capsys.readouterr().out
    results = {path.parent.name: ap.load(path) for path in tmp_path.glob("*/delta")}
    assert len(results) == 5
    assert all(result.to_frame().status.eq("ok").all() and not result.failed_runs for result in results.values())

    ranges = ap.load(tmp_path / "growth-low" / "ranges").to_frame().query("measure in ['p2.5', 'p97.5']")
    assert ranges.estimate.tolist() == pytest.approx([1.27, 1.35, 1.13, 1.51, 2.83, 6.15, 2.75, 6.32], rel=0.01)

    # With no correlation left, the delta of mu_u is that of the first of the two stages.
    lines = ap.load(tmp_path / "cell-lines" / "correlations").lines().query("measure == 'delta' and input == 'mu_u'")
    direct = results["cell-lines"].to_frame().query("measure == 'delta_independent' and input == 'mu_u'")
    assert lines.query("pair == 'mu_u and g_u'").estimate.iloc[0] == pytest.approx(direct.estimate.item(), abs=0.02)

    # C_T is a function of m_u, mu_u, g_u and k2 alone, and k1 correlates with nothing.
    for name in ("growth-low", "growth-high"):
        table = results[name].to_frame().query("output == 'C_T'").pivot(index="input", columns="measure")["estimate"]
        assert table.delta_independent.drop(["m_u", "mu_u", "g_u", "k2"]).max() < 0.01
        assert table.delta.nlargest(2).index.tolist() == ["k2", "IC50"] and table.delta["k1"] < 0.01
        assert np.isclose(*table.delta_independent[["mu_u", "g_u"]], atol=0.01)
