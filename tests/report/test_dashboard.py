import json
import threading
from urllib.request import ProxyHandler, Request, build_opener
from wsgiref.simple_server import make_server

import pytest
from report import studies

import dse


def test_a_store_opens_in_optuna_dashboard_and_can_be_resumed_afterwards(tmp_path):
    dashboard = pytest.importorskip("optuna_dashboard")
    store = studies.tune_planted(tmp_path).store_path().with_name("watched.journal")

    def tune(trials):
        options = {"sampler": "random", "store": store, "out": tmp_path / "r.json", "progress": False}
        return dse.tune(tmp_path / "planted.py", trials=trials, **options).effort.trials

    def ask(path, method="GET", body=None):
        address, content = (
            f"http://127.0.0.1:{server.server_port}/api/{path}",
            body and json.dumps(body).encode(),
        )
        request = Request(address, content, {"Content-Type": "application/json"}, method=method)
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    tune(40)
    before = store.read_bytes()
    with make_server("127.0.0.1", 0, dashboard.wsgi(str(store))) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            assert [study["study_name"] for study in ask("studies")["study_summaries"]] == ["dse"]
            assert len(ask("studies/0")["trials"]) == 40
            ranked = ask("studies/0/param_importances")["param_importances"][0]
            assert {parameter["name"] for parameter in ranked} == {"tile", "unroll", "idle"}
            assert store.read_bytes() == before
            ask("studies/0/note", "PUT", {"version": 1, "body": "a reader's note"})
            assert tune(50) == 50
            assert ask("studies/0")["note"]["body"] == "a reader's note"
        finally:
            server.shutdown()
