"""The files in examples/, applied by the real command line and run by real workers against local servers."""

import re
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2

from agents.scripted import ScriptedProvider
from tests.support.github import GitHub
from tests.support.hooks import Hooks
from tests.support.servers import wait_for
from tests.support.smtp import Smtp
from tests.support.web import Site

EXAMPLES = Path(__file__).parents[2] / "examples"
TOKEN = "token-for-the-examples"


class World(ExitStack):
    """A product, and all that it may talk to."""

    def __init__(self, product):
        super().__init__()
        self.model, self.site, self.smtp, self.hooks, self.chat, self.github, self.product = map(
            self.enter_context, (ScriptedProvider(), Site(), Smtp(), Hooks(), Hooks(), GitHub(), product)
        )
        product.env |= self.smtp.environment | {
            "ANTHROPIC_BASE_URL": self.model.url,
            "CRONWISE_API_TOKEN": TOKEN,
            "CRONWISE_SECRET_CHAT": f"json://{self.chat.host}/room",
            "CRONWISE_SECRET_GITHUB_TOKEN": self.github.token,
            "CRONWISE_SECRET_OPENAI": "dummy-embeddings-key",
        }

    def up(self):
        self.product.up()
        headers = {"Authorization": f"Bearer {TOKEN}"}
        client = httpx2.Client(base_url=f"{self.product.url}/api", headers=headers, trust_env=False, timeout=30)
        self.api = self.enter_context(client)

    def forget(self):
        for heard in (self.model.requests, self.smtp.messages, self.smtp.recipients):
            heard.clear()
        for server in (self.hooks, self.chat):
            server.requests.clear()

    def apply(self, example, changes):
        """`changes` replace addresses, paths and times. A cron line that is left is moved half a day from now."""
        text = (EXAMPLES / f"{example}.yaml").read_text()
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, str(new))
        later = datetime.now(UTC) + timedelta(hours=12)
        text = re.sub(r'cron: ".*"', f'cron: "{later.minute} {later.hour} * * *"', text)
        assert all(host.startswith("127.0.0.1:") for host in re.findall(r"://([^/\s]+)", text))
        path = self.product.folder / f"{example}.yaml"
        path.write_text(text)
        self.product.cronwise("apply", path)

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def start(self, job):
        return self.api.post(f"/jobs/{job}/runs").raise_for_status().json()["id"]

    def once(self, run_id, condition):
        return wait_for(lambda: condition(run := self.get(f"/runs/{run_id}")) and run, what=f"run {run_id}")

    def settled(self, run_id):
        """The run, once it and its deliveries have ended."""
        return self.once(run_id, lambda run: run["finished_at"] and "pending" not in delivered(run))

    def run(self, job):
        return self.settled(self.start(job))

    def scheduled(self, job):
        """The id of the run that beat opens next, or has opened."""
        return wait_for(lambda: self.get(f"/jobs/{job}/runs"), what=f"a run of {job}")[0]["id"]


def delivered(run):
    return [delivery["status"] for delivery in run["deliveries"]]


def prompt_of(request):
    content = request.body["messages"][0]["content"]
    return content if isinstance(content, str) else content[0]["text"]


def git(folder, *arguments, env=None):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"]
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, env=env).stdout.strip()
