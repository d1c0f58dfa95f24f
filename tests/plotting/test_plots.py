"""Figures draw the right values, and stay legible for unusual data."""

import warnings

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba
from sklearn.linear_model import Ridge

import labkit as lk
from labkit.plotting import style


def test_plot_folds_keeps_one_site_among_many_visible():
    table = pd.MultiIndex.from_product([range(50), range(1990, 2020)], names=["site", "year"])
    study = lk.Study(table.to_frame(index=False), time="year", site="site")
    (axes,) = lk.plot_folds(lk.new_site_future(study)).axes
    widths = [
        np.ptp(path.vertices[:, 0])
        for bars in axes.collections
        if tuple(bars.get_facecolor()[0]) == to_rgba(style.ORANGE)
        for path in bars.get_paths()
    ]
    assert min(widths) > 0.1


def test_plot_residuals_draws_quartiles(survey):
    result = lk.evaluate(survey, lk.rolling_origin(survey), Ridge())
    expected = result.predictions.groupby("year")["residual"].quantile([0.25, 0.75])
    (axes,) = lk.plot_residuals(result).axes
    np.testing.assert_allclose(np.ravel([p.get_bbox().intervaly for p in axes.patches]), expected)


def test_plot_metrics_draws_each_design_in_its_panel(survey):
    folds = lk.rolling_origin(survey) + lk.random_holdout(survey)
    result = lk.evaluate(survey, folds, Ridge())
    (axes,) = lk.plot_metrics(result).axes
    titles = {int(text.get_position()[0]): text.get_text() for text in axes.texts}
    names = {label.get_position()[0]: label.get_text() for label in axes.get_xticklabels()}
    (points,) = (line.get_xydata() for line in axes.lines if line.get_label() == "model")
    expected = result.metrics.set_index(["design", "fold"])["mae"].to_dict()
    pooled = expected.pop(("rolling_origin", "pooled"))
    assert {(titles[int(x)], names[x]): y for x, y in points} == expected
    np.testing.assert_allclose(axes.collections[0].get_segments(), [[[0, pooled], [1, pooled]]])


def test_plot_residuals_keeps_long_labels_distinct():
    sites = [f"Forest monitoring station number {index % 3}" for index in range(60)]
    table = pd.DataFrame({"site": sites, "x": np.sin(range(60)), "height": np.cos(range(60))})
    study = lk.Study(table, "height", site="site")
    result = lk.evaluate(study, lk.random_holdout(study), Ridge())
    (axes,) = lk.plot_residuals(result, by="site").axes
    labels = [label.get_text() for label in axes.get_xticklabels()]
    assert labels == [f"Forest monitor… number {index}" for index in range(3)]


def test_plot_uses_fallback_font_without_warning(monkeypatch):
    def render_label(fonts):
        monkeypatch.setattr(style, "FALLBACK_FONTS", fonts)
        plot = style.Plot()
        plot.suptitle("の")  # matplotlib ships this glyph in STIX, but not in its default font
        with warnings.catch_warnings(action="error"):
            return plot.encode_png()

    assert render_label(["STIXGeneral"]) != render_label([])
