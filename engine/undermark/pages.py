"""Renders self-contained HTML reports, in which every value stays text."""

from pathlib import Path
from typing import Any

import jinja2

from undermark.files import write_file


def write_page(path: Path, template: str, **values: Any) -> None:
    """Render one of `templates/`, each of which extends `page.html`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("undermark"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template(template).render(**values)
    write_file(path, page.encode(errors="replace"))
