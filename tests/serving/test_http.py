import json
import os
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from tests.logs import day, events_of, matrix, user
from tests.servers import service

LIMITS = {"TASA_SERVICE__MAX_ROWS": "500", "TASA_SERVICE__MAX_REQUEST_BYTES": "100000"}


@pytest.fixture(scope="module")
def http(published):
    with service(published, os.environ | LIMITS) as http:
        yield http


def rows(response):
    assert response.status_code == 200, response.text
    return response.json()["rows"]


def test_every_route_but_health_and_the_docs_needs_the_key(http, published):
    paths = http.get("/openapi.json").json()["paths"]
    assert len(paths) == 11
    for path, methods in paths.items():
        for headers in ({"Authorization": ""}, {"Authorization": "Bearer wrong"}):
            status = http.request(next(iter(methods)), path, headers=headers).status_code
            assert status == (200 if path == "/health" else 401), path
    assert "https://" not in http.get("/docs", headers={"Authorization": ""}).text
    assert (published.home / "secrets" / "api-key").stat().st_mode & 0o077 == 0


def test_lookups_equal_the_clients(http, published):
    for asked in ([user(3), 7, user(3)], [user(n) for n in range(130)]):
        found, expected = rows(http.post("/v1/embeddings", json={"users": asked})), published.client.get(asked)
        assert [(row["user_id"], row["status"]) for row in found] == expected.select("user_id", "status").rows()
        vectors = np.array([row["embedding"] for row in found if row["embedding"]], np.float32)
        np.testing.assert_array_equal(vectors, matrix(expected.drop_nulls()))
    assert rows(http.get(f"/v1/embeddings/{user(0)}")) == found[:1]
    assert rows(http.get("/v1/embeddings/a%2Fb"))[0]["user_id"] == "a/b"


def test_the_past_and_passed_trails(http, published, log):
    expected = matrix(published.client.get(user(3), day(30)))[0]
    sent = [
        {"user_id": "x", "timestamp": "2024-01-31", "n": [1]},
        {"user_id": user(3), "timestamp": 1706659200, "n": 2},
    ]
    joined = rows(http.post("/v1/join", json={"rows": sent}))
    assert [{key: row[key] for key in sent[0]} for row in joined] == sent
    assert joined[0]["embedding"] is None
    trail = log.filter(user_id=user(3)).cast({"timestamp": str}).to_dicts()
    embedded = rows(http.post("/v1/embed", json={"events": trail, "as_of": "2024-01-31"}))
    looked_up = rows(http.post("/v1/embeddings", json={"users": [user(3)], "as_of": "2024-01-31"}))
    for row in (joined[1], embedded[0], looked_up[0]):
        np.testing.assert_allclose(row["embedding"], expected, atol=1e-5)
    assert rows(http.post("/v1/join", json={"rows": sent[:1]}))[0]["status"] == "unknown_user"


def test_lookalikes_and_segments(http, published):
    found = rows(http.post("/v1/similar", json={"users": [user(3)], "k": 4}))
    assert [row["user_id"] for row in found] == published.client.similar(user(3), 4)["user_id"].to_list()
    assert len(rows(http.post("/v1/similar-activities", json={"activity": "item-0-0", "k": 3}))) == 3
    assert sum(row["users"] for row in rows(http.get("/v1/segments?k=3"))) == 120


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/embeddings", {"users": ["a"] * 501}, 413),
        ("/v1/embeddings", {"users": ["a" * 200_000]}, 413),
        ("/v1/embeddings", {"users": ["a"], "space": "another"}, 409),
        ("/v1/embeddings", {"users": ["a"], "as_of": "2999-01-01"}, 422),
        ("/v1/embeddings", {"user": ["a"]}, 422),
        ("/v1/join", {"rows": [{"user_id": "a"}]}, 422),
        ("/v1/join", {"rows": [{}]}, 422),
        ("/v1/embed", {"events": []}, 422),
        ("/v1/embed", {"events": [{}]}, 422),
        ("/v1/similar", {"users": ["a"]}, 404),
        ("/v1/similar", {"users": [], "k": 501}, 413),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_requests_are_explained(http, path, body, status):
    response = http.post(path, json=body)
    assert response.status_code == status
    assert isinstance(response.json()["detail"], str)


def test_one_users_vector_as_of_a_past_time(http, published):
    (found,) = rows(http.get(f"/v1/embeddings/{user(3)}?as_of=2024-01-31"))
    np.testing.assert_array_equal(np.float32([found["embedding"]]), matrix(published.client.get(user(3), day(30))))
    for query in ("as_of=", "as_of=2999-01-01", "as_of=2024-01-31&as_of=2024-02-01"):
        assert http.get(f"/v1/embeddings/{user(3)}?{query}").status_code == 422


def test_every_route_refuses_a_query_parameter_that_it_does_not_take(http):
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        method = next(iter(methods))
        response = http.request(method, path, params={"as_of" if method == "post" else "asof": "2024-01-31"})
        assert (response.status_code, "query parameters" in response.text) == (422, True), path


def post_escaped(http, path, body):
    return http.post(path, content=json.dumps(body), headers={"Content-Type": "application/json"})


def test_a_join_gives_back_whatever_json_it_was_sent(http):
    row = {"user_id": user(3), "timestamp": "2024-01-31"}
    (plain,) = rows(http.post("/v1/join", json={"rows": [row]}))
    for value in (2**70, -(10**400), json.loads("[" * 300 + "]" * 300), {"text": "\ud800"}):
        assert rows(post_escaped(http, "/v1/join", {"rows": [row | {"n": value}]})) == [plain | {"n": value}]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/embeddings", {"users": ["\ud800"]}, 422),
        ("/v1/embeddings", {"users": ["a"], "as_of": "\ud800"}, 422),
        ("/v1/embeddings", {"users": ["a"], "space": "\ud800"}, 409),
        ("/v1/join", {"rows": [{"user_id": "\ud800", "timestamp": "2024-01-31"}]}, 422),
        ("/v1/join", {"rows": [{"\ud800": 1}]}, 422),
        ("/v1/embed", {"events": [{"timestamp": "2024-01-31", "activity": "\ud800"}]}, 422),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_lone_surrogate_is_explained(http, path, body, status):
    assert post_escaped(http, path, body).status_code == status


def test_a_request_that_declares_no_length_is_limited_too(http):
    assert http.post("/v1/embeddings", content=iter([b" " * 60_000] * 2)).status_code == 413


def test_metrics_and_logs_hold_no_user_id(http, published):
    http.get(f"/v1/embeddings/{user(3)}")
    metrics = http.get("/metrics").text
    assert "tasa_model_version 1.0" in metrics
    assert 'route="/v1/embeddings/{user_id' in metrics
    assert "person-" not in metrics + (published.folder / "logs" / "service.log").read_text()


def test_it_follows_runs_promotions_and_erasure_with_no_failed_request(site, log):
    with service(site, os.environ) as http, ThreadPoolExecutor() as pool:
        assert http.get("/v1/model").status_code == 503
        assert not http.get("/health").json()["ready"]
        site.tasa("run", site.write(log))
        done = Event()

        def keep_asking():
            versions = set()
            for _ in range(5_000):
                found = rows(http.post("/v1/embeddings", json={"users": [user(1), user(2)]}))
                assert [row["status"] for row in found] == ["ok", "ok"]
                assert len(rows(http.post("/v1/similar", json={"users": [user(1)]}))) == 10
                versions.add(tuple(row["model_version"] for row in found))
                if done.wait(0.02):
                    break
            return versions

        asking = pool.submit(keep_asking)
        try:
            site.ingest(events_of(("new", 61, "item-0-0")))
            site.tasa("embed")
            assert rows(http.get("/v1/embeddings/new"))[0]["status"] == "ok"
            site.tasa("train")
            assert http.get("/v1/model").json()["model_version"] == 2
            site.tasa("forget", "new")
            assert rows(http.get("/v1/embeddings/new"))[0]["status"] == "unknown_user"
        finally:
            done.set()
        assert asking.result() == {(1, 1), (2, 2)}


def test_every_example_works_as_it_stands_and_names_no_user_without_the_key(http):
    paths = http.get("/openapi.json").json()["paths"]
    bodies = {
        path: one["post"]["requestBody"]["content"]["application/json"] for path, one in paths.items() if "post" in one
    }
    assert {path: http.post(path, json=body["example"]).status_code for path, body in bodies.items()} == dict.fromkeys(
        bodies, 200
    )
    assert len(bodies) == 5
    assert all({"401", "409", "422", "503"} <= set(paths[path]["post"]["responses"]) for path in bodies)
    public = http.get("/openapi.json", headers={"Authorization": ""})
    assert (public.status_code, "person-" in public.text, "item-" in public.text) == (200, False, False)
    assert http.get("/", headers={"Authorization": ""}).headers["location"] == "docs"


@pytest.mark.parametrize("time", ["soon", "01/02/2024", "2024-03-13 09:00 IST"])
def test_an_error_advises_no_setting(http, time):
    row = {"user_id": "u", "timestamp": time}
    for path, body in (("/v1/join", {"rows": [row]}), ("/v1/embed", {"events": [{**row, "activity": "a"}]})):
        answer = http.post(path, json=body)
        assert answer.status_code == 422
        assert not any(word in answer.text for word in ("time_format", "date_order", "timezone", "set it", "--"))
