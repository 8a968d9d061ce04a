"""The colours of figures."""

from cmgl_utils.plots.theme import assign_colours


def test_assign_colours_keeps_fixed_colours_and_avoids_duplicates():
    first, second = assign_colours(["Basal-like", "x"]), assign_colours(["a", "b", "Basal-like"])
    assert first["Basal-like"] == second["Basal-like"]
    assert len(set(assign_colours(map("class {}".format, range(30))).values())) == 30
