"""A small line plot. QGIS 3.22 has none for Python, and matplotlib may be missing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qgis.PyQt.QtCore import QPointF, QRectF, Qt
from qgis.PyQt.QtGui import QColor, QPainter, QPen, QPolygonF
from qgis.PyQt.QtWidgets import QWidget

_COLOURS = ("#1f78d1", "#999999")


class Plot(QWidget):
    """A plot of up to two curves. The first is drawn on top, in colour."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.title = title
        self.curves: list[list[tuple[float, float]]] = []
        self.setFixedHeight(9 * self.fontMetrics().height())

    def show_curves(self, *curves: Sequence[tuple[float, float]]) -> None:
        self.curves = [sorted(curve) for curve in curves if curve]
        self.update()

    def paintEvent(self, _event: Any) -> None:
        painter, line, align = QPainter(self), self.fontMetrics().height(), Qt.AlignmentFlag
        painter.drawText(QRectF(0, 0, self.width(), line), align.AlignCenter, self.title)
        margin = self.fontMetrics().horizontalAdvance("0.00000")
        box = QRectF(margin, line + 4, self.width() - margin - 4, self.height() - 2 * line - 8)
        painter.fillRect(box, self.palette().base())
        if not self.curves:
            return
        xs, ys = zip(*(point for curve in self.curves for point in curve))
        left, right, low, high = min(xs), max(xs), min(ys), max(ys)
        side, below = (
            QRectF(0, box.top(), margin - 4, box.height()),
            QRectF(box.left(), box.bottom() + 2, box.width(), line),
        )
        for area, where, value in (
            (side, align.AlignRight | align.AlignTop, high),
            (side, align.AlignRight | align.AlignBottom, low),
            (below, align.AlignLeft, left),
            (below, align.AlignRight, right),
        ):
            painter.drawText(area, where, f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}")
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        across, down = box.width() / (right - left or 1), box.height() / (high - low or 1)
        for curve, colour in reversed(list(zip(self.curves, _COLOURS))):
            painter.setPen(QPen(QColor(colour), 1.5))
            painter.drawPolyline(
                QPolygonF(
                    [
                        QPointF(box.left() + (x - left) * across, box.bottom() - (y - low) * down)
                        for x, y in curve
                    ]
                )
            )
