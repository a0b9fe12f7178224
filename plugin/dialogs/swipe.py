"""Before and after, divided by a line that the user drags."""

from __future__ import annotations

from typing import Any

from qgis.PyQt.QtCore import QPointF, QRectF, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QImage, QPainter, QPen
from qgis.PyQt.QtWidgets import QSizePolicy, QWidget

from ..resources import tr


class Swipe(QWidget):
    """Two pictures in one frame. It emits `hovered` with the row and column under the cursor."""

    hovered = pyqtSignal(int, int)

    def __init__(self) -> None:
        super().__init__()
        self.position = 0.5
        self._pictures: list[QImage] = []
        self._notice = self._left = ""
        self.setMinimumSize(280, 240)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.SplitHCursor)

    def show_pictures(self, *pictures: Any, left: str = "") -> None:
        """Shows two (row, column, 4) arrays of bytes, or clears the frame if given none."""
        self._left = left or tr("Before")
        self._pictures = [
            QImage(p.tobytes(), p.shape[1], p.shape[0], QImage.Format.Format_RGBA8888).copy()
            for p in pictures
        ]
        self.show_notice("")

    def show_notice(self, text: str) -> None:
        """Shows text over the pictures, and dims them to mark them as out of date."""
        self._notice = text
        self.update()

    def _frame(self) -> QRectF:
        size = self._pictures[0].size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio)
        return QRectF(
            (self.width() - size.width()) // 2,
            (self.height() - size.height()) // 2,
            size.width(),
            size.height(),
        )

    def paintEvent(self, _event: Any) -> None:
        painter = QPainter(self)
        painter.fillRect(self.rect(), QColor("#22272e"))
        if self._pictures:
            frame = self._frame()
            split = frame.left() + self.position * frame.width()
            sides = (
                frame.adjusted(0, 0, split - frame.right(), 0),
                frame.adjusted(split - frame.left(), 0, 0, 0),
            )
            for picture, side, caption, right in zip(
                self._pictures, sides, (self._left, tr("After")), (False, True)
            ):
                painter.setClipRect(side)
                painter.drawImage(frame, picture)
                width = self.fontMetrics().horizontalAdvance(caption) + 14
                badge = QRectF(
                    frame.right() - 6 - width if right else frame.left() + 6,
                    frame.top() + 6,
                    width,
                    self.fontMetrics().height() + 4,
                )
                painter.fillRect(badge, QColor(0, 0, 0, 150))
                painter.setPen(QColor("white"))
                painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, caption)
            painter.setClipping(False)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor("white"), 2))
            painter.drawLine(QPointF(split, frame.top()), QPointF(split, frame.bottom()))
            painter.setBrush(QColor("#22272e"))
            painter.drawEllipse(QPointF(split, frame.center().y()), 7, 7)
        if self._notice:
            painter.fillRect(self.rect(), QColor(34, 39, 46, 170))
            painter.setPen(QColor("white"))
            painter.drawText(QRectF(self.rect()), Qt.AlignmentFlag.AlignCenter, self._notice)

    def mouseMoveEvent(self, event: Any) -> None:
        if not self._pictures:
            return
        frame, picture = self._frame(), self._pictures[0]
        across, down = (
            (event.pos().x() - frame.left()) / frame.width(),
            (event.pos().y() - frame.top()) / frame.height(),
        )
        if event.buttons() & Qt.MouseButton.LeftButton:
            self._move_to(across)
        if 0 <= across < 1 and 0 <= down < 1:
            self.hovered.emit(int(down * picture.height()), int(across * picture.width()))

    def mousePressEvent(self, event: Any) -> None:
        self.mouseMoveEvent(event)

    def keyPressEvent(self, event: Any) -> None:
        if event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self._move_to(self.position + (0.05 if event.key() == Qt.Key.Key_Right else -0.05))
        else:
            super().keyPressEvent(event)

    def _move_to(self, position: float) -> None:
        self.position = min(max(position, 0), 1)
        self.update()
