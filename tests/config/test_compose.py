"""No Docker engine is needed: the file is validated, and its role commands are run directly."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import yaml

from agents.scripted import ScriptedProvider
from tests.support.servers import free_port, wait_for

COMPOSE = Path(__file__).parents[2] / "docker-compose.yml"
SERVICES = yaml.safe_load(COMPOSE.read_text())["services"]


def test_the_file_is_valid_and_has_no_default_password(require, tmp_path):
    shutil.copy(COMPOSE, tmp_path)

    def config(settings):
        (tmp_path / ".env").write_text(settings)
        command = [require("docker-compose"), "config"]
        return subprocess.run(command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)

    refused = config("")
    assert (refused.returncode != 0, "PASSWORD" in refused.stderr) == (True, True)
    services = yaml.safe_load(config("POSTGRES_PASSWORD=one\nREDIS_PASSWORD=two").stdout)["services"]
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"migrate"}
    (published,) = (port for service in services.values() for port in service.get("ports", []))
    assert "127.0.0.1" in str(published)


def test_the_role_commands_share_work_between_two_workers(new_product, postgres, redis):
    ports = {"8000": str(free_port()), "5555": str(free_port())}

    def arguments(service):
        return [{**ports, "0.0.0.0": "127.0.0.1"}.get(word, word) for word in SERVICES[service]["command"][1:]]

    def check(role):
        return product.cronwise(*SERVICES[role]["healthcheck"]["test"][2:], expect=None).returncode

    servers = {"CRONWISE_DATABASE_URL": postgres.url(), "CRONWISE_REDIS_URL": redis.url}
    with ScriptedProvider() as provider, new_product(**servers, ANTHROPIC_BASE_URL=provider.url) as product:
        product.env["CRONWISE_FLOWER_URL"] = f"http://127.0.0.1:{ports['5555']}"
        assert "cronwise migrate" in product.cronwise("status", expect=1).stderr
        product.cronwise(*arguments("migrate"))
        assert (check("beat"), check("worker")) == (1, 1)
        web, _, _, *workers = (
            product.start(*arguments(name)) for name in ("web", "beat", "flower", "worker", "worker")
        )

        web.wait_for_output("Password: ")
        product.url, product.password = (
            f"http://127.0.0.1:{ports['8000']}",
            re.search(r"Password: (\S+)", web.output)[1],
        )
        wait_for(lambda: (check("beat"), check("worker")) == (0, 0))
        client = product.login()
        wait_for(lambda: (page := client.get("/flower/workers?json=1")).is_success and len(page.json()["data"]) == 4)

        naps = {f"nap-{number}": {"every": "1d", "command": "sleep 1"} for number in range(16)}
        product.apply({"jobs": {"agent": {"every": "1d", "prompt": "Hello"}, **naps}})
        wait_for(lambda: [run["status"] for run in product.runs()] == ["success"] * 17)
        assert all("nap-" in worker.output for worker in workers)
        assert [worker.stop() for worker in workers] == [0, 0]
