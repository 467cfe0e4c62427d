import re
from pathlib import Path

from tasa.config import Section

ROOT = Path(__file__).parents[1]


def sections(kind):
    return [kind, *(inner for child in kind.__subclasses__() for inner in sections(child))]


def test_every_setting_is_documented():
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", (ROOT / "docs/settings.md").read_text()))))
    assert {name for kind in sections(Section) for name in kind.model_fields} - documented == {"file"}


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                    page.name
                )
