"""Alone on a data directory, since the example reads every job's failures."""

import json
import re
import threading

import pytest

from agents.scripted import Say
from tests.support.examples import World, delivered, prompt_of
from tests.support.hooks import Answer
from tests.support.servers import wait_for


@pytest.fixture
def world(product):
    with World(product) as world:

        def write_up(request):
            groups = json.loads(prompt_of(request).strip().splitlines()[-1])
            wording = f"Take {len(world.model.calls)}"  # a model words it anew each time
            found = [
                {"title": f"{wording}: {group['title']}", "detail": wording, "fingerprint": group["fingerprint"]}
                for group in groups
            ]
            return Say(json.dumps({"findings": found}))

        world.model.script = write_up
        world.apply("novel-failures", {"https://api.github.com": world.github.url})
        commands = {"sync": 'echo "row $CRONWISE_RUN_ID is bad" >&2; exit 1', "export": "echo disk full >&2; exit 2"}
        product.apply({"jobs": {name: {"at": "2099-01-01T00:00:00Z", "command": c} for name, c in commands.items()}})
        yield world


def filed(world):
    return [re.search("sync|export", issue["title"])[0] for issue in world.github.issues if issue["labels"]]


def test_each_novel_failure_is_one_issue_through_refusals_and_rate_limits(world):
    world.up()
    assert world.run("novel-failures")["cost_usd"] == 0

    for _ in range(3):
        world.run("sync")
    world.github.script(422)
    assert (delivered(world.run("novel-failures")), filed(world)) == (["failed"], [])

    world.github.limit_next_post(retry_after=1)
    (delivery,) = world.run("novel-failures")["deliveries"]
    assert (delivery["status"], delivery["tries"], filed(world)) == ("sent", 2, ["sync"])

    for job in ("sync", "export", "novel-failures", "novel-failures"):
        world.run(job)
    assert filed(world) == ["sync", "export"]


def test_a_worker_killed_just_after_the_post_files_no_second_issue(world):
    product, github, answer = world.product, world.github, threading.Event()
    product.env["CRONWISE_LEASE"] = "3s"
    product.run("sync")
    github.script(Answer(201, gate=answer))
    worker = product.start("worker", "--concurrency", 1)
    product.start("beat")
    product.cronwise("backfill", "novel-failures", "--from", "2020-01-01T00:00Z", "--to", "2020-01-01T23:59Z", "--yes")
    wait_for(lambda: github.issues, what="the issue")
    worker.kill()
    answer.set()

    for number in range(150):  # which push it onto the second page
        github.add(f"Another issue {number}")
    product.start("worker", "--concurrency", 1)
    wait_for(lambda: any("page=2" in request.path for request in github.requests), what="a look at the second page")
    wait_for(lambda: delivered(product.runs("novel-failures")[0]) == ["sent"], what="the delivery")
    assert (filed(world), len(github.posts), len(world.model.calls)) == (["sync"], 1, 1)
