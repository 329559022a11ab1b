import base64

import numpy as np

from rankfill._report.distributions import distribution_pictures


def test_a_wide_table_shows_the_columns_with_most_holes():
    values = np.random.default_rng(0).normal(size=(60, 31))
    is_imputed = np.arange(60)[:, None] < np.arange(31)
    draw = {f"c{j:02}": column for j, column in enumerate(values.T)}
    draw["c30"] = np.resize(np.array(["$a_{$", "<b>"], object), 60)
    [picture] = distribution_pictures([draw], is_imputed, "one draw")
    svg = base64.b64decode(picture.base64_svg).decode()
    assert [j for j in range(31) if f"c{j:02}: {j} imputed" in svg] == list(range(7, 31))
    assert "These are the 24 least complete columns, of 30." in picture.caption
    assert "$a_{$" in svg
    assert "&lt;b&gt;" in svg


def test_a_complete_table_has_no_picture():
    assert distribution_pictures([{"x": np.arange(5.0)}], np.zeros((5, 1), bool), "") == []
