import re
from pathlib import Path

from tests.logs import events_of, shop_log, user

MARKUP = "<script>alert(1)</script> $x^$"


def test_the_report_is_one_page_that_loads_nothing_and_reaches_mlflow(running):
    running.configure(evaluation={"tasks": {MARKUP: {"category": "shelf-0", "days": 20}}})
    running.ingest(events_of(*((user(n), 61, "<b>trend") for n in range(5))))
    running.tasa("embed")
    page = Path(running.tasa("evaluate", "--json").json["report"]).read_text()
    headings = re.findall(r"<h[12]>(.*?)</h", page)
    assert headings[0] == "Should we use these embeddings?"
    assert {"Training", "Vocabulary", "Users by segment", "How influence fades"} < set(headings)
    assert "&lt;b&gt;trend" in page
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "person-" not in page
    assert {address[:5] for address in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}
    assert page.count("data:image/svg") == 2  # the ROC curves and the map: there are too few labels for their curve
    (run,) = running.runs("evaluate")
    assert "report.html" in [artifact.path for artifact in running.registry().list_artifacts(run.info.run_id)]


def test_with_enough_labels_the_report_has_their_curve(site):
    site.configure(evaluation={"tasks": {"shelf": {"category": "shelf-0", "days": 20}}})
    site.tasa("run", site.write(shop_log(users=300)))
    assert 'alt="The metric by the number of labels"' in Path(site.status()["evaluation"]["report"]).read_text()
