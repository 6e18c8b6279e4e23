"""What a matplotlib figure shows, as the data that E2B's clients call a chart.

Only a call that came through E2B imports this, and only once it shows a figure.
"""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy
from matplotlib import dates
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.patches import PathPatch, Wedge

Chart = dict[str, Any]

MAX_POINTS = 100_000  # More would take longer to describe than to draw.
_UNIT = re.compile(r"\s\(([^()]*)\)|\[([^\[\]]*)\]")


def chart_of(figure: Any) -> Chart | None:
    plots = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    heading = figure._suptitle.get_text() if figure._suptitle else None
    charts = [_chart_of_axes(axes) for axes in plots]
    if len(charts) > 1:
        return {"type": "superchart", "title": heading, "elements": charts}
    return charts[0] | {"title": charts[0]["title"] or heading} if charts else None


def _chart_of_axes(axes: Any) -> Chart:
    """Bars and boxes come with lines of their own, so they are looked for first."""
    title = next(filter(None, map(axes.get_title, ("center", "left", "right"))), None)
    for describe in (_pie, _bars, _boxes, _points) if axes.name == "rectilinear" else ():
        if chart := describe(axes):
            return {"title": title} | chart
    return {"type": "unknown", "title": title, "elements": []}


def _name_of(artist: Any, fallback: str) -> str:
    """Matplotlib makes up labels that start with an underscore."""
    label = str(artist.get_label() or "_")
    return fallback if label.startswith("_") else label


# Axes


def _labels(x_axis: Any, y_axis: Any) -> Chart:
    described: Chart = {}
    for name, axis in (("x", x_axis), ("y", y_axis)):
        label = axis.get_label_text()
        unit = _UNIT.search(label)
        described |= {f"{name}_label": label or None, f"{name}_unit": unit and (unit[1] or unit[2])}
    return described


def _ticks(axis: Any) -> tuple[list[float], list[str]]:
    places = [float(place) for place in axis.get_majorticklocs()]
    return places, list(map(str, axis.get_major_formatter().format_ticks(places)))


def _scale(axis: Any) -> tuple[str, Callable[[float], object]]:
    """Returns its name, and what turns a coordinate back into the value that was plotted."""
    if categories := getattr(axis.units, "_mapping", None):
        names = {place: name for name, place in categories.items()}
        return "categorical", lambda place: names.get(place, place)
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    if type(converter).__name__ == "PeriodConverter":  # as pandas has for a regular time series
        from pandas import Period

        return "datetime", lambda at: Period(
            ordinal=round(at), freq=axis.freq
        ).start_time.isoformat()
    if "Date" in type(converter).__name__:
        return "datetime", lambda at: dates.num2date(at).replace(tzinfo=None).isoformat()
    return axis.get_scale(), float


def _namer(axis: Any) -> Callable[[float], str]:
    """A bar or a box is named by the tick that it stands at or beside, or else by its place."""
    places, names = _ticks(axis)
    kind, value_at = _scale(axis)
    has_own_names = (
        kind == "categorical" or type(axis.get_major_locator()).__name__ == "FixedLocator"
    )

    def name_at(place: float) -> str:
        if has_own_names and places:
            return names[int(numpy.abs(numpy.subtract(places, place)).argmin())]
        return str(value_at(place)) if kind == "datetime" else f"{place:.12g}"

    return name_at


# Each kind of chart


def _pie(axes: Any) -> Chart | None:
    elements = [
        {
            "label": _name_of(each, ""),
            "angle": float(each.theta2 - each.theta1),
            "radius": float(each.r),
        }
        for each in axes.patches
        if isinstance(each, Wedge)
    ]
    return {"type": "pie", "elements": elements} if elements else None


def _bars(axes: Any) -> Chart | None:
    """Bars that lie on their side are described as if they stood."""
    groups = [each for each in axes.containers if isinstance(each, BarContainer) and len(each)]
    if not groups:
        return None
    lies = groups[0].orientation == "horizontal"
    along, across = (axes.yaxis, axes.xaxis) if lies else (axes.xaxis, axes.yaxis)
    name_at = _namer(along)
    elements = [
        {
            "label": name_at(
                bar.get_y() + bar.get_height() / 2 if lies else bar.get_x() + bar.get_width() / 2
            ),
            "group": _name_of(group, _name_of(group[0], f"Group {number}")),
            "value": float(bar.get_width() if lies else bar.get_height()),
        }
        for number, group in enumerate(groups)
        for bar in group
    ]
    return {"type": "bar", "elements": elements} | _labels(along, across)


def _drawn_lines(axes: Any) -> list[Any]:
    """Leaves out guides such as axhline(), whose coordinates are not data."""
    return [
        line
        for line in axes.lines
        if line.get_transform() == axes.transData and len(line.get_xydata())
    ]


def _has_stroke(line: Any) -> bool:
    return bool(line.get_linestyle() != "None")


def _boxes(axes: Any) -> Chart | None:
    """A box plot leaves only plain shapes behind, so it is recognised by them."""
    lines = _drawn_lines(axes)
    strokes = [line.get_xydata() for line in lines if _has_stroke(line)]
    marks = [line.get_xydata() for line in lines if not _has_stroke(line)]
    filled = [each.get_path().vertices for each in axes.patches if isinstance(each, PathPatch)]
    outlines = [
        each for each in strokes + filled if 5 <= len(each) <= 12 and (each[0] == each[-1]).all()
    ]
    segments = [each for each in strokes if len(each) == 2]
    for order, along, across in ((1, axes.xaxis, axes.yaxis), (-1, axes.yaxis, axes.xaxis)):
        shapes = ([each[:, ::order] for each in kind] for kind in (outlines, segments, marks))
        if boxes := list(_upright_boxes(*shapes)):
            name_at = _namer(along)
            elements = [{"label": name_at(place)} | box for place, box in boxes]
            return {"type": "box_and_whisker", "elements": elements} | _labels(along, across)
    return None


def _upright_boxes(
    outlines: list[Any], segments: list[Any], marks: list[Any]
) -> Iterator[tuple[float, Chart]]:
    for outline in outlines:
        left, right = outline[:, 0].min(), outline[:, 0].max()
        middle = (left + right) / 2
        centred = [
            each for each in segments if math.isclose(each[:, 0].mean(), middle, abs_tol=1e-9)
        ]
        whiskers = numpy.array([each[:, 1] for each in centred if each[0, 0] == each[1, 0]])
        levels = [
            each[0, 1] for each in centred if each[0, 0] != each[1, 0]
        ]  # the median and the caps
        if left == right or len(whiskers) != 2 or not levels:
            continue
        own = [each[:, 1].tolist() for each in marks if left <= each[0, 0] <= right]
        last_marks = own[-1] if own else []  # A mean is drawn before the outliers.
        yield (
            middle,
            {
                "min": float(whiskers.min()),
                "first_quartile": float(outline[:, 1].min()),
                "median": float(numpy.median(levels)),
                "third_quartile": float(outline[:, 1].max()),
                "max": float(whiskers.max()),
                "outliers": [y for y in last_marks if not whiskers.min() <= y <= whiskers.max()],
            },
        )


def _points(axes: Any) -> Chart | None:
    lines = _drawn_lines(axes)
    clouds = [each for each in axes.collections if isinstance(each, PathCollection)]
    series = [(line, line.get_xydata()) for line in lines]
    series += [(each, numpy.ma.filled(each.get_offsets(), math.nan)) for each in clouds]
    if not series or sum(len(points) for _, points in series) > MAX_POINTS:
        return None
    is_line = not clouds and any(map(_has_stroke, lines))
    chart = {"type": "line" if is_line else "scatter"} | _labels(axes.xaxis, axes.yaxis)
    value_at = {}
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        kind, value_at[name] = _scale(axis)
        places, texts = _ticks(axis)
        chart[f"{name}_scale"], chart[f"{name}_tick_labels"] = kind, texts
        chart[f"{name}_ticks"] = [value_at[name](place) for place in places]
    chart["elements"] = [
        {
            "label": _name_of(artist, f"{'Line' if is_line else 'Group'} {number}"),
            "points": [
                [value_at["x"](x), value_at["y"](y)]
                for x, y in points.tolist()
                if math.isfinite(x + y)
            ],
        }
        for number, (artist, points) in enumerate(series)
    ]
    return chart
