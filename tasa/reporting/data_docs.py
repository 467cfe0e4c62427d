"""The Data Docs: a page for each recent ingest, with each file's verdict, cause and figures."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tasa.core import clock
from tasa.core.files import read_json, replacing, write_json
from tasa.ingest.checks import Check
from tasa.ingest.delivery import Delivery
from tasa.reporting.pages import render

_KEPT = 30


def write_data_docs(deliveries: Sequence[Delivery], checks: Sequence[Check], warnings: list[str], index: Path) -> None:
    now, log = clock.now(), index.with_name("ingests.json")
    ingest = {
        "time": clock.iso(now),
        "page": f"{clock.to_datetime(now):%Y%m%dT%H%M%S.%f}.html",
        "files": len(deliveries),
        "refused": sum(delivery.refusal is not None for delivery in deliveries),
    }
    ingests = [ingest, *read_json(log, [])][:_KEPT]
    ordered = sorted(deliveries, key=lambda delivery: delivery.refusal is None)
    pages = {
        index.with_name(str(ingest["page"])): render(
            "data_docs.html", ingest=ingest, deliveries=ordered, checks=checks, warnings=warnings
        ),
        index: render("data_docs_index.html", ingests=ingests),
    }
    for path, page in pages.items():
        with replacing(path) as draft:
            draft.write_text(page, "utf-8")
    write_json(log, ingests)
    for path in index.parent.glob("[0-9]*.html"):
        if path.name not in {kept["page"] for kept in ingests}:
            path.unlink()
