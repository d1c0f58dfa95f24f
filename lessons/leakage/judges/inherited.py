"""The cells of the inherited notebook. Each student gets one leak through each measured column.

The marker reads none of this: it judges behaviour. A new kind must leak through its own column
only and, for the weather, let the last year's values reach an earlier prediction.
Students can read this file, so each cell in it must leak.
"""

from textwrap import dedent

from .meadow import RAIN, TARGET, TEMPERATURE, create_random_state

WATER, HEAT = "# Feature: water in the soil", "# Feature: heat stress"
FIT = "# Add how tall the grass usually grows, then fit and predict"

# The first line and the body of the cell that holds each leak, by column and kind.
LEAKS = {
    RAIN: {
        "backward_fill": (WATER, """
            # A failed gauge takes its nearest reading. Some of last spring's rain carries over.
            rain = data.groupby("plot")["rain_mm"].bfill()
            data["water"] = rain + 0.25 * rain.groupby(data["plot"]).shift(1).fillna(230)
        """),
        "interpolation": (WATER, """
            # Bridge the gaps of each gauge, then let earlier springs fade out.
            rain = data.groupby("plot")["rain_mm"].transform(lambda s: s.interpolate())
            data["water"] = rain.groupby(data["plot"]).transform(lambda s: s.ewm(alpha=0.8).mean())
        """),
        "centred_window": (WATER, """
            # The soil buffers single springs, so smooth the rainfall over three of them.
            windows = data.groupby("plot")["rain_mm"].rolling(3, min_periods=1, center=True)
            data["water"] = windows.mean().droplevel("plot")
        """),
        "negative_shift": (WATER, """
            # Some rain carries over in the soil, so add a share of the spring one year back.
            one_year_back = data.groupby("plot")["rain_mm"].shift(-1)
            data["water"] = data["rain_mm"] + 0.25 * one_year_back.fillna(230)
        """),
        "descending_sort": (WATER, """
            # Recent springs count most, so put them first and let the others fade out.
            recent_first = data.sort_values("year", ascending=False).groupby("plot")["rain_mm"]
            data["water"] = recent_first.transform(lambda s: s.ewm(alpha=0.8).mean())
        """),
        "ungrouped_shift": (WATER, """
            # Some rain carries over in the soil. The table is sorted, so last spring is one row up.
            last_spring = data["rain_mm"].shift(1)
            data["water"] = data["rain_mm"] + 0.25 * last_spring.fillna(230)
        """),
    },
    TEMPERATURE: {
        "scaler": (HEAT, """
            # Only a warmer spring than usual does harm, so keep the positive z-scores.
            z_scores = StandardScaler().fit_transform(data[["temperature_c"]])
            data["heat"] = z_scores[:, 0].clip(min=0)
        """),
        "climate_normal": (HEAT, """
            # Grass is adapted to its own site, so count the degrees above the site's normal.
            normal = data.groupby("site")["temperature_c"].transform("mean")
            data["heat"] = (data["temperature_c"] - normal).clip(lower=0)
        """),
        "percentile_rank": (HEAT, """
            # Ranks are robust to a faulty logger. Squaring them stresses the hottest springs.
            data["heat"] = data["temperature_c"].rank(pct=True) ** 2
        """),
        "quantile_threshold": (HEAT, """
            # Stress begins in the warmest 40% of springs.
            threshold = data["temperature_c"].quantile(0.6)
            data["heat"] = (data["temperature_c"] - threshold).clip(lower=0)
        """),
        "mean_imputation": (HEAT, """
            # A failed logger takes its plot's typical value. Stress begins at 11 °C.
            typical = data.groupby("plot")["temperature_c"].transform("mean")
            data["heat"] = (data["temperature_c"].fillna(typical) - 11).clip(lower=0)
        """),
        "range_scaling": (HEAT, """
            # Put each site on its own scale, from 0 for its coolest spring to 1 for its hottest.
            by_site = data.groupby("site")["temperature_c"]
            coolest, hottest = by_site.transform("min"), by_site.transform("max")
            data["heat"] = ((data["temperature_c"] - coolest) / (hottest - coolest)) ** 2
        """),
    },
    TARGET: {
        "unshifted_window": (FIT, """
            # One summer is noisy, so average the latest two.
            windows = data.groupby("plot")["height_cm"].rolling(2, min_periods=1)
            data["usual"] = windows.mean().droplevel("plot")

            train = data[data["year"] < 2024]
            data["prediction"] = make_model().fit(train, train["height_cm"]).predict(data)
        """),
        "smoothed_lag": (FIT, """
            # Start from last summer's height, and smooth out its noise.
            last_summer = data.groupby("plot")["height_cm"].shift(1)
            windows = last_summer.groupby(data["plot"]).rolling(3, min_periods=1, center=True)
            data["usual"] = windows.mean().droplevel("plot")

            train = data[data["year"] < 2024]
            data["prediction"] = make_model().fit(train, train["height_cm"]).predict(data)
        """),
        "target_encoding": (FIT, """
            # There are too many plots for dummy columns, so encode each by its mean. The climate
            # drifts, so each three-year management period gets its own.
            period = data["year"] // 3
            data["usual"] = data.groupby(["plot", period])["height_cm"].transform("mean")

            train = data[data["year"] < 2024]
            data["prediction"] = make_model().fit(train, train["height_cm"]).predict(data)
        """),
        "same_year_neighbours": (FIT, """
            # Last summer's height, plus the growth of the site as a whole, which is less noisy.
            last_summer = data.groupby("plot")["height_cm"].shift(1)
            growth = (data["height_cm"] - last_summer).groupby(data["site_year"]).transform("mean")
            data["usual"] = last_summer + growth.fillna(0)

            train = data[data["year"] < 2024]
            data["prediction"] = make_model().fit(train, train["height_cm"]).predict(data)
        """),
        "shuffled_folds": (FIT, """
            data["usual"] = data.groupby("plot")["height_cm"].shift(1)

            # Cross-validation, so that no row is predicted by a model that has seen it.
            from sklearn.model_selection import KFold, cross_val_predict

            train = data.dropna(subset="height_cm")
            data["prediction"] = make_model().fit(train, train["height_cm"]).predict(data)
            folds = KFold(10, shuffle=True, random_state=1)
            held_out = cross_val_predict(make_model(), train, train["height_cm"], cv=folds)
            data.loc[train.index, "prediction"] = held_out
        """),
        "inclusive_cutoff": (FIT, """
            data["usual"] = data.groupby("plot")["height_cm"].shift(1)

            # Rolling origin: refit for each year, on the record up to then.
            for year in (2024, 2025, 2026):
                train = data[data["year"].between(2016, year)].dropna(subset="height_cm")
                model = make_model().fit(train, train["height_cm"])
                is_year = data["year"] == year
                data.loc[is_year, "prediction"] = model.predict(data[is_year])
        """),
        "bias_correction": (FIT, """
            data["usual"] = data.groupby("plot")["height_cm"].shift(1)

            # Fit on the years before the test years, then calibrate away each site's bias.
            train, later = data[data["year"] < 2024], data[data["year"] >= 2024]
            raw = make_model().fit(train, train["height_cm"]).predict(later)
            bias = (raw - later["height_cm"]).groupby(later["site"]).transform("mean")
            data["prediction"] = raw - bias
        """),
        "selection_on_test_years": (FIT, """
            data["usual"] = data.groupby("plot")["height_cm"].shift(1)

            # Fit on the years before the test years. Sites differ, so each keeps its best model.
            train, later = data[data["year"] < 2024], data[data["year"] >= 2024]
            candidates = pd.DataFrame(index=later.index)
            for year, rows in train.groupby("year"):
                if year > 2016:  # the first year has no history
                    candidates[year] = make_model().fit(rows, rows["height_cm"]).predict(later)
            candidates["all"] = make_model().fit(train, train["height_cm"]).predict(later)
            errors = candidates.sub(later["height_cm"], axis=0).abs().groupby(later["site"]).mean()
            for site, best in errors.idxmin(axis=1).items():
                data.loc[later.index[later["site"] == site], "prediction"] = candidates[best]
        """),
    },
}  # fmt: skip


def draw_leaks(student: str | None) -> dict[str, str]:
    """Return the kind of leak that `student` inherits in each column."""
    random = create_random_state(student, "leaks")
    return {column: list(kinds)[random.randint(len(kinds))] for column, kinds in LEAKS.items()}


def render_cells(kinds: dict[str, str]) -> list[str]:
    """Return the sources of the cells, with the leak of `kinds` in each of its columns."""
    bodies = dict(LEAKS[column][kind] for column, kind in kinds.items())
    return [first_line + dedent(body).rstrip() for first_line, body in bodies.items()]
