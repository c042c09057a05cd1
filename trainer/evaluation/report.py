"""An evaluation as one self-contained HTML page."""

import base64
import io
from html import escape

import cv2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from edge.detections import Detections
from edge.drawing import draw_detections
from edge.images import read_image
from trainer.evaluation.evaluation import Evaluation, figure_tables

WORST_IMAGES = 8
CHARTED_CLASSES = 20
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto;
  padding: 0 1em; color: #1c2430 }
h2 { font-size: 1.1em; margin: 1.8em 0 .4em } img { max-width: 100% } figure { margin: 0 0 1.5em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .9em; text-align: right; border-bottom: 1px solid #dde2e8 }
"""


def render_report(evaluation: Evaluation, title: str) -> str:
    parts = [
        f"<h1>{escape(title)}</h1><p>{len(evaluation.samples)} images. Figures are in percent.</p>"
    ]
    for heading, (names, *rows) in figure_tables(evaluation.figures).items():
        lines = [_cells("th", names), *(_cells("td", row) for row in rows)]
        parts.append(f"<h2>{heading}</h2><table>{''.join(lines)}</table>")
    charted = np.sort(
        np.argsort(-evaluation.ranking.label_counts, kind="stable")[:CHARTED_CLASSES]
    ).tolist()
    charts = {
        "Precision and recall at IoU 0.5": _curves,
        "Confusion at the working threshold": _confusion,
        "Predicted labels beside true ones": _distribution,
    }
    with matplotlib.rc_context({"text.parse_math": False}):  # a label may hold dollar signs
        for heading, draw in charts.items():
            figure, stream = Figure((10, 6), layout="constrained"), io.BytesIO()
            draw(figure, evaluation, charted)
            figure.savefig(stream, format="png", dpi=100)
            parts.append(f"<h2>{heading}</h2>{_image(stream.getvalue(), 'png', heading)}")
    parts += [
        "<h2>Worst images</h2><p>Labels are white; detections have their class's colour.</p>",
        *_worst(evaluation),
    ]
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
        f"<style>{STYLE}</style></head><body>{''.join(parts)}</body></html>"
    )


def _cells(tag: str, row: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in row) + "</tr>"


def _image(content: bytes, kind: str, description: str) -> str:
    encoded = base64.b64encode(content).decode()
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{encoded}">'


def _curves(figure: Figure, evaluation: Evaluation, classes: list[int]) -> None:
    axes = figure.subplots()
    rankings = [evaluation.ranking.of_class(each) for each in classes]
    lines = [
        axes.plot(100 * r.recall, 100 * r.precision, "-" if i < 10 else "--")[0]
        for i, r in enumerate(rankings)
    ]
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 100), ylim=(0, 101))
    axes.grid(alpha=0.3)
    figure.legend(lines, [evaluation.labels[each] for each in classes], loc="outside right upper")


def _confusion(figure: Figure, evaluation: Evaluation, classes: list[int]) -> None:
    names, chosen = [evaluation.labels[each] for each in classes], [*classes, -1]
    counts = evaluation.confusion_matrix[np.ix_(chosen, chosen)]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in zip(*np.nonzero(counts), strict=True):
        ink = "white" if shares[row, column] > 0.5 else "black"
        axes.text(
            float(column),
            float(row),
            str(counts[row, column]),
            ha="center",
            va="center",
            color=ink,
            size=8,
        )
    axes.set_xticks(range(len(chosen)), [*names, "missed"], rotation=35, ha="right")
    axes.set_yticks(range(len(chosen)), [*names, "background"])
    axes.set(xlabel="predicted", ylabel="true")


def _distribution(figure: Figure, evaluation: Evaluation, classes: list[int]) -> None:
    axes, places, matrix = figure.subplots(), np.arange(len(classes)), evaluation.confusion_matrix
    axes.bar(places - 0.2, matrix.sum(axis=1)[classes], 0.4, label="true")
    axes.bar(places + 0.2, matrix.sum(axis=0)[classes], 0.4, label="predicted")
    axes.set_xticks(places, [evaluation.labels[each] for each in classes], rotation=35, ha="right")
    axes.set(ylabel="boxes")
    axes.legend()


def _worst(evaluation: Evaluation) -> list[str]:
    errors = np.array([(pairs[:, 0] != pairs[:, 1]).sum() for pairs in evaluation.confusions])
    parts = []
    for index in np.argsort(-errors, kind="stable")[:WORST_IMAGES]:
        sample = evaluation.samples[index]
        frame = read_image(sample.path)
        draw_detections(
            frame,
            Detections(sample.boxes, sample.class_ids, sample.class_ids),
            None,
            (255, 255, 255),
        )
        draw_detections(frame, evaluation.confident[index], evaluation.labels)
        scale = min(1400 / max(frame.shape), 1)
        picture = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
        caption = (
            f"{sample.path.name}: {errors[index]} missed, false or wrongly labelled, "
            f"with {len(sample.boxes)} labels"
        )
        image = _image(encoded, "jpeg", caption)
        parts.append(f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>")
    return parts
