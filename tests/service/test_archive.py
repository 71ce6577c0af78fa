import contextlib
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.support.bundles import picture, publish_colours, publish_echo, sure, unsure
from tests.support.server import RedisServer, Server, eventually

SMALL, LARGE = picture((90, 90, 90)), picture((90, 90, 90), size=120, noise=20)
EAGER = {"segment_size": 5, "archive_quiet_seconds": 1}


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        yield redis


@pytest.fixture(scope="module")
def server(tmp_path_factory, redis):
    folder = tmp_path_factory.mktemp("archive")
    publish_echo(folder / "store")
    for name in ("erased", "retained"):
        publish_colours(folder / "store", name)
    with Server(folder, redis=redis.url, **EAGER) as server:
        yield server


def push_out(server, redis, model, filler, open_cases=0):
    """Send traffic until all that came before has left Redis, but for the open cases."""
    stream = f"demur:model:{model}:decisions"
    newest = redis.client.xrevrange(stream, count=1)[0][0]
    for _ in range(12):
        server.admin.predict(model, filler)
    eventually(lambda: not redis.client.xrange(stream, "-", newest))
    eventually(lambda: len(redis.client.keys(f"demur:model:{model}:case:*")) == open_cases)


def test_archived_decisions_read_export_and_change_as_before(server, redis):
    admin = server.admin
    made = [
        admin.predict("echo", unsure(n % 3) if n % 2 else sure(n % 3), params={"reference": n})
        for n in range(14)
    ]
    reviewed = [admin.review("echo", "fox", note="é") for _ in range(6)]
    views, rows = [admin.decision(each) for each in made], admin.export("echo")
    push_out(server, redis, "echo", sure(0), open_cases=1)

    assert [admin.decision(each) for each in made] == views
    assert admin.export("echo", limit=3)[:14] == rows
    assert (
        len(admin.export("echo", limit=3)) == admin.call("GET", "/models/echo/stats")["decisions"]
    )
    assert admin.call("GET", f"/cases/{made[1]['id']}/item") == {"values": unsure(1)}
    assert admin.act(reviewed[0], "verdict", label="fox").status_code == 200
    assert admin.act(reviewed[0], "verdict", label="cat").status_code == 409

    admin.review("echo", "dog")
    for decision in made[:2]:
        admin.call("POST", f"/decisions/{decision['id']}/truth", {"label": "dog"})
    eventually(lambda: not redis.client.exists("demur:model:echo:history"))
    histories = [[s["label"] for s in admin.decision(made[at])["history"]] for at in (0, 1, 13)]
    assert histories == [["cat", "dog"], [None, "fox", "dog"], [None, "dog"]]


@pytest.mark.parametrize("model", ["erased", "retained"])
def test_archived_items_are_erased_on_request_and_after_retention(server, redis, model):
    admin = server.admin
    made = [admin.predict(model, item) for item in (SMALL, LARGE)]
    for _ in made:
        admin.review(model, "red")
    push_out(server, redis, model, picture((250, 0, 0)))
    paths = [f"/v1/cases/{decision['id']}/item" for decision in made]
    assert [admin.get(path).content for path in paths] == [SMALL, LARGE]

    if model == "erased":
        for decision in made:
            admin.call("DELETE", f"/decisions/{decision['id']}/item")
    else:
        server.configure(model, retention_days=0)
    eventually(lambda: {admin.get(path).status_code for path in paths} == {410})

    def is_gone_from_disk():
        (root,) = (server.folder / "state/items").iterdir()
        with contextlib.suppress(OSError, ValueError):  # A file is being replaced.
            contents = pq.read_table(root / "history" / model)["content"]
            return contents.null_count == len(contents) and not any(root.glob("items/*"))

    eventually(is_gone_from_disk)
    assert [admin.decision(decision)["label"] for decision in made] == ["red", "red"]


def test_a_replica_that_cannot_see_the_items_does_not_start(server, redis, tmp_path):
    server.admin.predict("erased", LARGE)
    replica = Server(tmp_path, redis=redis.url, store=server.store)
    assert replica.launch().wait() == 1
    assert "same --items" in replica.log.read_text()


def demur(*arguments):
    command = [sys.executable, "-m", "demur_cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_backup_restores_everything_on_a_bare_machine(tmp_path):
    publish_colours(tmp_path / "old/store")
    backup = tmp_path / "backup.tar"
    with Server(tmp_path / "old", **EAGER) as old:
        caller = old.user("caller")
        made = [caller.predict("colours", (SMALL, LARGE)[n % 2]) for n in range(16)]
        for _ in range(14):
            old.admin.review("colours", "blue")
        eventually(lambda: any((old.folder / "state").rglob("*.parquet")))
        assert demur("backup", backup, "--url", old.url, "--token", old.admin.token).returncode == 0
        rows = old.admin.export("colours")
        assert "already holds" in demur("restore", backup, "--state", old.folder / "state").stderr

    places = ["--state", tmp_path / "new/state", "--store", tmp_path / "new/store"]
    (tmp_path / "cut.tar").write_bytes(backup.read_bytes()[:-3000])
    assert "not a whole" in demur("restore", tmp_path / "cut.tar", *places).stderr
    assert demur("restore", backup, *places).returncode == 0
    with Server(tmp_path / "new") as new:
        assert new.admin.export("colours") == rows
        assert new.client(caller.token).decision(made[0])["label"] == "blue"
        assert new.admin.get(f"/v1/cases/{made[1]['id']}/item").content == LARGE
        assert new.admin.review("colours", "red")["id"] == made[14]["id"]
        assert new.admin.call("GET", "/models/colours/stats")["decisions"] == 16
    assert backup.stat().st_mode & 0o077 == 0
