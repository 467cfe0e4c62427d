"""Great Expectations' Data Docs in tasa's own frame. Its stock pages load scripts and a logo from other sites."""

from typing import Any

from great_expectations.render.view import DefaultJinjaPageView
from jinja2 import ChoiceLoader, PackageLoader


class ResultView(DefaultJinjaPageView):
    _template = "data_docs_result.j2"

    def __init__(self, custom_styles_directory: None = None, custom_views_directory: None = None) -> None:
        super().__init__()
        self.env.loader = ChoiceLoader(
            [PackageLoader("tasa.ingest"), PackageLoader("tasa.core"), *filter(None, [self.env.loader])]
        )


class IndexView(ResultView):
    _template = "data_docs_index.j2"


SITE: Any = {
    "class_name": "SiteBuilder",
    "show_how_to_buttons": False,
    "store_backend": {
        "class_name": "TupleFilesystemStoreBackend",
        "base_directory": "uncommitted/data_docs/local_site/",
    },
    "site_index_builder": {
        "class_name": "DefaultSiteIndexBuilder",
        "view": {"module_name": __name__, "class_name": IndexView.__name__},
    },
    "site_section_builders": {
        section: {"view": {"module_name": __name__, "class_name": ResultView.__name__}}
        for section in ("expectations", "validations")
    },
}
