"""`tasa init` chooses by the data, and knows the columns of common exports."""

import polars as pl
import pytest

from tasa.config import Source
from tasa.ingest.frames import FrameInput
from tasa.ingest.proposal import propose_mapping
from tests.logs import Site, shop_log

LOG, ROW = shop_log(), pl.int_range(pl.len())
WHO, WHAT, WHEN = pl.col("user_id"), pl.col("activity"), pl.col("timestamp") + pl.duration(seconds=ROW)
LATER, SOME, UNIQUE = WHEN + pl.duration(minutes=1), pl.when(ROW % 9 == 0).then(WHO), "id-" + ROW.cast(str)
NONE, FEW = pl.lit(None, pl.String), "c" + (ROW % 5).cast(str)
EXPORTS = {
    "empty id": ({"user_id": NONE, "visitor": WHO, "time": WHEN, "event": WHAT}, "visitor time event"),
    "channel": ({"user_channel": FEW, "who": WHO, "time": WHEN, "event": WHAT}, "who time event"),
    "load time": ({"uid": WHO, "load_timestamp": LATER, "happened": WHEN, "action": WHAT}, "uid happened action"),
    "date": ({"uid": WHO, "date": WHEN.dt.date(), "clicked_at": WHEN, "action": WHAT}, "uid clicked_at action"),
    "GA4": (
        {"event_date": WHEN.dt.strftime("%Y%m%d"), "event_timestamp": WHEN.dt.epoch(), "event_name": WHAT}
        | {"event_previous_timestamp": LATER.dt.epoch(), "user_id": SOME, "user_pseudo_id": WHO},
        "user_pseudo_id event_timestamp event_name",
    ),
    "Segment": (
        {"anonymousId": WHO, "userId": WHO, "messageId": UNIQUE, "receivedAt": LATER, "originalTimestamp": LATER}
        | {"timestamp": WHEN, "type": FEW, "event": pl.when(ROW % 2 == 0).then(WHAT), "properties.url": FEW},
        "userId timestamp type+event messageId",
    ),
    "Snowplow": (
        {"etl_tstamp": LATER, "collector_tstamp": LATER, "event": FEW, "event_id": UNIQUE, "user_id": SOME}
        | {"domain_userid": WHO, "page_url": FEW, "derived_tstamp": WHEN, "event_name": WHAT},
        "domain_userid derived_tstamp event_name event_id",
    ),
    "Amplitude": (
        {"server_upload_time": LATER, "client_event_time": LATER, "event_time": WHEN, "event_id": ROW, "uuid": UNIQUE}
        | {"user_id": WHO, "device_id": WHO, "amplitude_id": WHO, "event_type": WHAT},
        "user_id event_time event_type uuid",
    ),
    "Mixpanel": (
        {"event": WHAT, "properties": pl.struct(time=WHEN.dt.epoch("s"), distinct_id=WHO, mp_processing_time_ms=LATER)},
        "properties.distinct_id properties.time event",
    ),
    "Shopify": (
        {"Name": UNIQUE, "Email": WHO + "@example.org", "Paid at": LATER, "Total": "value", "Created at": WHEN}
        | {"Lineitem name": WHAT, "Lineitem price": "value", "Lineitem sku": WHAT, "Billing Name": WHO},
        "Email Createdat Lineitemsku",
    ),
    "Stripe": (
        {"id": UNIQUE, "Created date (UTC)": WHEN, "Amount": "value", "Amount Refunded": 0, "Status": FEW}
        | {"Card ID": WHO, "Customer ID": WHO, "Customer Email": WHO + "@example.org"},
        "CustomerID Createddate(UTC) Status id",
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_the_user_the_time_the_activity_and_the_event_id(name):
    columns, expected = EXPORTS[name]
    mapping = propose_mapping([FrameInput(LOG.select(**columns))], Source()).mapping
    found = (
        mapping["user_column"],
        mapping["time_column"],
        "+".join(mapping["activity_column"]),
        mapping.get("event_id_column"),
    )
    assert [column.replace(" ", "") for column in found if column] == expected.split()


def test_it_says_when_it_is_unsure_and_names_the_runner_up():
    sure = propose_mapping([FrameInput(LOG)], Source())
    unsure = propose_mapping(
        [FrameInput(LOG.rename({"user_id": "customer"}).with_columns(account="customer"))], Source()
    )
    assert (sure.doubts, unsure.runners_up["user_column"][0]) == ([], "account")
    assert "'account' (100% filled, 120 distinct)" in unsure.doubts[0]


def test_with_no_header_the_user_has_only_to_name_the_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site, settings = Site(tmp_path), tmp_path / "tasa.yaml"
    assert "no header" in site.tasa("init", site.write(LOG.write_csv(include_header=False))).out
    settings.write_text(settings.read_text().replace("column_1", "user_id").replace("column_3", "activity"))
    assert site.tasa("ingest", "--json").json["stored"] == len(LOG)
