"""A figure as PNG and PDF."""

from pathlib import Path

from matplotlib.figure import Figure


def save_figure(figure: Figure, folder: Path, name: str) -> list[Path]:
    raise NotImplementedError
