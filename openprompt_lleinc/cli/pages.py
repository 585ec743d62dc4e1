"""Self-contained HTML pages, in which users' text stays text."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2


def page_of(title: str, template: str, parts: Mapping[str, Mapping[str, object]], closing: Sequence[str] = ()) -> str:
    """A section for each variable, from a template beside this module and that variable's values."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters["percent"] = percent
    section = environment.get_template(template)
    sections = {name: section.render(values, heading="h3" if name else "h2") for name, values in parts.items()}
    return environment.get_template("page.html").render(title=title, sections=sections, closing=closing)


def percent(share: float, digits: int = 0) -> str:
    rounded = round(100 * share, digits) or 0.0  # A tiny negative share rounds to -0.0.
    return f"{rounded:.{digits}f}%"
