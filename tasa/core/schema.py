"""The columns of the events table."""

import pyarrow as pa

TIME = pa.timestamp("us", "UTC")


BUCKETS = 1 << 16


CATEGORIES = ["category", "category_2", "category_3", "category_4"]


EVENTS = pa.schema(
    {
        "user_id": pa.string(),
        "timestamp": TIME,
        "activity": pa.string(),
        "source": pa.string(),
        **dict.fromkeys(CATEGORIES, pa.string()),
        "value": pa.float64(),
        "event_id": pa.string(),
        "position": pa.int64(),  # from the source's order column
        "bucket": pa.int32(),  # a hash of the user: files are sorted by it, and it picks shards and held-out users
        "content_hash": pa.int32(),  # of the time, activity and attributes: breaks ties in time
        "extra_hash": pa.int32(),  # of the rest of the row: tells apart events that are otherwise alike
        "batch": pa.int64(),  # the ingest that stored the row
        "layout": pa.int32(),  # a hash of its file's column names: extra hashes compare only within one layout
    }
)

STAGED = pa.schema(
    [
        *(field for field in EVENTS if field.name not in ("batch", "layout")),
        ("delivery", pa.int32()),
        ("row", pa.int64()),
    ]
)
