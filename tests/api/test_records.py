import httpx2


def test_the_stream_resumes_delivers_live_and_ends_with_the_job(service):
    job = service.submit()
    service.move(job, "queued", "running")
    with service.http.stream(
        "GET", f"/jobs/{job}/events/stream", headers={"Last-Event-ID": "2"}
    ) as response:
        messages = (message for message in httpx2.EventSource(response) if message.data)
        first = next(messages)
        assert (first.id, first.event, first.json()["data"]["state"]) == ("3", "state", "running")
        service.measure(job, "train", "loss", {1: 0.5})
        assert next(messages).event == "metrics"
        service.move(job, "cancelled")
        assert [message.id for message in messages] == ["5"]


def test_metrics_come_whole_or_thinned_with_their_ends(service):
    job = service.submit()
    service.measure(job, "train", "loss", {step: 1 / step for step in range(1, 102)} | {37: 9})
    service.measure(job, "validation", "loss", {50: 0.5, 101: 0.25})
    service.measure(job, "validation", "accuracy", {101: 0.75})

    def steps(**params):
        found = service.http.get(f"/jobs/{job}/metrics", params=params).json()["data"]
        return {(series["split"], series["name"]): series["steps"] for series in found}

    assert steps()["train", "loss"] == [*range(1, 102)]
    assert steps(max_points=101) == steps(max_points=2**31 - 1) == steps()
    assert steps(max_points=4) == {
        ("train", "loss"): [1, 37, 101],
        ("validation", "loss"): [50, 101],
        ("validation", "accuracy"): [101],
    }
    assert steps(max_points=2)["train", "loss"] == [1, 101]
    assert steps(first_step=49, last_step=51) == {
        ("train", "loss"): [49, 50, 51],
        ("validation", "loss"): [50],
    }


def test_a_view_says_where_to_follow_the_events_from(service):
    job = service.submit()
    service.measure(job, "train", "loss", {1: 0.5})
    after = service.http.get(f"/jobs/{job}").json()["last_event_id"]
    service.measure(job, "train", "loss", {2: 0.25})
    [event] = service.http.get(f"/jobs/{job}/events", params={"after": after}).json()["data"]
    assert [point["step"] for point in event["data"]["points"]] == [2]


def test_logs_are_paged(service):
    job = service.submit()
    service.log(job, "one", "two", "three")
    page = service.http.get(f"/jobs/{job}/logs", params={"after": 1, "limit": 1}).json()
    assert ([line["message"] for line in page["data"]], page["has_more"]) == (["two"], True)


def test_predict_says_why_it_cannot_answer(service):
    job = service.submit()

    def outcome(instances):
        reply = service.http.post(f"/jobs/{job}/predict", json={"instances": instances})
        return reply.status_code, reply.json()["error"]["code"]

    assert outcome(["text"]) == (409, "invalid_state")
    service.succeed(job)
    assert outcome([7]) == (422, "invalid_instance")
    assert outcome(["text"] * 1001) == (422, "limit_exceeded")
    table = {"question": "\0", "table": {"header": ["a"], "rows": [[1.5], [None], [True]]}}
    assert outcome(["text", ["a", "pair"], {"b64": "AA=="}, table]) == (503, "unavailable")
    for cell, why in {"NaN": "NaN", "1e999": "infinite", '"\\ud83d"': "Unicode"}.items():
        body = f'{{"instances": [{{"table": {{"rows": [[{cell}]]}}}}]}}'
        assert (
            why
            in service.http.post(f"/jobs/{job}/predict", content=body).json()["error"]["message"]
        )
