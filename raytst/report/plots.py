"""The report's figures, as images that need no other file."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from sklearn.manifold import TSNE

from raytst.console import cell
from raytst.methods.base import DEFAULT_STRENGTH

Rows = Sequence[Mapping[str, Any]]
_LABEL: Any = {"size": 8, "ha": "center"}

# Names of styles are the user's text: a $ must not start a formula, and the browser picks the font.
STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "font.size": 10,
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "axes.prop_cycle": cycler(
        color=["#3d5bd9", "#e5484d", "#30a46c", "#d97706", "#8e4ec6", "#0e9bb5", "#5d6678"]
    ),
}


class Plot(NamedTuple):
    """Two drawings of one figure, as data URLs."""

    wide: str
    narrow: str  # for a phone, with the panels one below the other


def _panels(count: int, height: float = 3.2) -> tuple[Figure, Any]:
    figure = Figure(figsize=(9.5, height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def _plot(figure: Figure) -> Plot:
    wide, count = _svg(figure), len(figure.axes)
    figure.set_size_inches(3.8, figure.get_figheight() * count)
    grid = figure.add_gridspec(count, 1)
    for row, axes in enumerate(figure.axes):
        axes.set_subplotspec(grid[row])
    return Plot(wide, _svg(figure))


def _svg(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def trade_off(curves: Mapping[str, Rows], trials: Rows) -> Plot:
    figure, (axes,) = _panels(1, 3.6)
    for name, points in curves.items():
        places = [(point["self_bleu"], point["accuracy"]) for point in points]
        (line,) = axes.plot(*zip(*places, strict=True), "o-", label=f"{name}, by strength")
        strengths = defaultdict(list)  # several may give the same rewrites
        for point, place in zip(points, places, strict=True):
            strengths[place].append(f"{point['strength']:g}")
            if point["strength"] == DEFAULT_STRENGTH:
                label = f"at the default: {cell(point['accuracy'])}%"
                axes.plot(*place, "o", ms=12, mfc="none", color=line.get_color(), label=label)
        for place, labels in strengths.items():
            axes.annotate(", ".join(labels), place, (0, 9), textcoords="offset points", **_LABEL)
    axes.margins(0.12)
    for method in dict.fromkeys(trial["method"] for trial in trials if trial["dev"]):
        scores = [trial["dev"] for trial in trials if trial["method"] == method and trial["dev"]]
        places = [(dev["self_bleu"], dev["accuracy"]) for dev in scores]
        axes.plot(*zip(*places, strict=True), "x", label=f"{method} trials")
    axes.set_ylim(top=min(axes.get_ylim()[1], 101.5))
    axes.set(xlabel="wording kept (self_bleu)", ylabel="in the style (accuracy, %)")
    axes.legend()
    return _plot(figure)


def withholding(points: Rows) -> Plot:
    figure, (axes,) = _panels(1, 3.0)
    places = [(point["withheld"], point["usable"]) for point in points]
    axes.plot(*zip(*places, strict=True), "o-", clip_on=False)
    for place, point in dict(zip(places[::-1], points[::-1], strict=True)).items():
        axes.annotate(point["min_quality"], place, (0, 7), textcoords="offset points", size=8)
    axes.set(xlabel="withheld (%)", ylabel="usable, of the rest (%)", xlim=(0, 100), ylim=(0, 105))
    return _plot(figure)


def training(history: Rows) -> Plot:
    figure, (losses, dev) = _panels(2, 2.8)
    series = defaultdict(list)
    for record in history:
        for name, value in record["losses"].items():
            series[losses, name].append((record["step"], value))
        for name in ("usable", "joint", "accuracy", "self_bleu"):
            if name in record.get("dev", ()):
                series[dev, name].append((record["step"], record["dev"][name]))
    for (axes, name), points in series.items():
        axes.plot(*zip(*points, strict=True), ".-", label=name)
    for axes, title in ((losses, "training losses"), (dev, "dev scores at each check")):
        axes.set(xlabel="step", title=title)
        axes.legend()
    return _plot(figure)


def masking(rows: Rows) -> Plot:
    figure, panels = _panels(2, 3.8)
    for axes, score in zip(panels, ("self_bleu", "accuracy"), strict=True):
        for name in dict.fromkeys(row["attribution"] for row in rows if row["lambda_eps"]):
            points = [(row["lambda_eps"], row[score]) for row in rows if row["attribution"] == name]
            axes.plot(*zip(*points, strict=True), ".-", label=name.replace("_", " "))
        axes.set(xlabel="λ_ε", title=f"{score} of the masked text")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return _plot(figure)


def importances(by_method: Mapping[str, Mapping[str, float]], objective: str) -> Plot:
    figure, panels = _panels(len(by_method), 2.2)
    for axes, (method, shares) in zip(panels, by_method.items(), strict=True):
        axes.barh(list(shares)[::-1], list(shares.values())[::-1], height=0.6)
        axes.set(title=method, xlim=(0, 1), xlabel=f"share of the variance in {objective}")
    return _plot(figure)


def spaces(by_title: Mapping[str, np.ndarray], targets: Sequence[str]) -> Plot:
    figure, panels = _panels(len(by_title), 3.8)
    for axes, (title, vectors) in zip(panels, by_title.items(), strict=True):
        points = TSNE(perplexity=min(30, len(vectors) - 1), random_state=0).fit_transform(vectors)
        for target in sorted(set(targets)):
            chosen = points[np.array(targets) == target]
            axes.scatter(*chosen.T, s=9, alpha=0.7, label=f"to {target}")
        axes.set(title=title, xticks=[], yticks=[])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return _plot(figure)
