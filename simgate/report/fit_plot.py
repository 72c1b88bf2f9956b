"""A robot's fit drawn over its log."""

import io
import textwrap

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from simgate.fleet.identify.records import Fitted

MOST_JOINTS = 24


def draw_fit(fitted: Fitted, kind: str) -> bytes:
    """`kind` is png, svg or pdf."""
    shown = list(zip(fitted.fit.joints, fitted.traces, strict=True))[:MOST_JOINTS]
    rows, data = (len(shown) + 1) // 2, io.BytesIO()
    with rc_context({"text.parse_math": False, "font.size": 9, "svg.hashsalt": "simgate"}):
        figure = Figure(figsize=(11, 0.4 + 1.9 * rows), layout="constrained")
        for place, (joint, trace) in enumerate(shown, 1):
            axes, time_s = (
                figure.add_subplot(rows, min(len(shown), 2), place),
                np.arange(len(trace.command)) * trace.period_s,
            )
            axes.plot(time_s, trace.command, color="#9aa3ad", linewidth=1, label="command")
            axes.plot(time_s, trace.measured, color="#0065a0", linewidth=1.8, label="measured")
            fit = np.array(trace.fitted, dtype=float)
            axes.plot(time_s[: len(fit)], fit, color="#e08a00", linewidth=1.2, linestyle="--", label="fit")
            figures = f"lag {1e3 * (joint.lag_s.value or 0):.0f} ms" + (
                f", gain {joint.gain.value:.2f}" if joint.gain.value else ""
            )
            title = f"{joint.name}: {joint.lag_s.reason or figures}"
            axes.set_title(textwrap.shorten(title, 80, placeholder=" ..."), loc="left")
            axes.set(xlabel="s" if place > len(shown) - 2 else "", ylabel=joint.unit)
            axes.spines[["top", "right"]].set_visible(False)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
        figure.savefig(data, format=kind, dpi=100, metadata=undated)
    return data.getvalue()
