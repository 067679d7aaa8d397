"""A stand-in for the part of GitHub's REST API that lists and creates issues, with paging and rate limits."""

import json
import time
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.hooks import Answer, Hooks


class GitHub(Hooks):
    """Scripted answers go to POSTs. One with `hang_up` or `gate` files the issue first; any other refuses it."""

    repo = "acme/app"
    token = "stand-in-github-token"

    def __init__(self):
        super().__init__()
        self.issues = []
        self.limit = self.remaining = 5000
        self.reset = int(time.time()) + 3600
        self.link_origin = self.url

    def target(self, **more):
        """For `deliver`, with CRONWISE_SECRET_GITHUB_TOKEN set to `token`."""
        return {"github": self.repo, "api_url": self.url, **more}

    def add(self, title, body=None, labels=(), at=None, **more):
        number, stamp = len(self.issues) + 1, f"{at or datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        issue = {"number": number, "title": title, "body": body, "state": "open", "created_at": stamp}
        issue |= {"updated_at": stamp, "html_url": f"{self.url}/{self.repo}/issues/{number}"}
        self.issues.append(issue | {"labels": [{"name": name} for name in labels]} | more)
        return self.issues[-1]

    def limit_next_post(self, retry_after=None):
        """The secondary rate limit, which does not always say how long it lasts."""
        headers = {"retry-after": retry_after} if retry_after else {}
        self.script(self._answer(403, {"message": "You have exceeded a secondary rate limit."}, headers))

    def respond(self, request):
        url = urlsplit(request.path)
        if not request.headers["User-Agent"]:
            return Answer(403, "A User-Agent header is required.")
        if request.headers["Authorization"] not in (f"Bearer {self.token}", f"token {self.token}"):
            return self._answer(401, {"message": "Bad credentials"})
        if time.time() >= self.reset:
            self.remaining, self.reset = self.limit, int(time.time()) + 3600
        if not self.remaining:
            return self._answer(403, {"message": "API rate limit exceeded for user ID 1."})
        self.remaining -= 1
        if url.path.lower() not in (f"/repos/{self.repo}/issues", "/repositories/1/issues"):
            return self._answer(404, {"message": "Not Found"})
        return self._list(dict(parse_qsl(url.query))) if request.method == "GET" else self._create(request)

    def _list(self, query):
        state, size, page = (
            query.get("state", "open"),
            min(int(query.get("per_page", 30)), 100),
            int(query.get("page", 1)),
        )
        issues = [
            issue
            for issue in self.issues
            if state in ("all", issue["state"]) and issue["updated_at"] >= query.get("since", "")
        ]
        order = f"{query.get('sort', 'created')}_at"
        issues.sort(key=lambda issue: (issue[order], issue["number"]), reverse=query.get("direction") != "asc")
        pages = {"prev": page - 1, "next": page + 1 if page * size < len(issues) else 0}
        links = ", ".join(
            f'<{self.link_origin}/repositories/1/issues?{urlencode(query | {"page": number})}>; rel="{relation}"'
            for relation, number in pages.items()
            if number
        )
        return self._answer(200, issues[(page - 1) * size : page * size], {"link": links} if links else {})

    def _create(self, request):
        scripted = super().respond(request)
        if scripted.status >= 300 and not (scripted.hang_up or scripted.gate):
            return scripted
        title, body = request.json.get("title"), request.json.get("body")
        if not title or len(title) > 256 or len(body or "") > 65_536:
            return self._answer(422, {"message": "Validation Failed"})
        issue = self.add(title, body, request.json.get("labels", ()))
        return replace(self._answer(201, issue), hang_up=scripted.hang_up, gate=scripted.gate)

    def _answer(self, status, content, headers=None):
        limits = {"limit": self.limit, "remaining": self.remaining, "reset": self.reset}
        limits = {f"x-ratelimit-{name}": value for name, value in limits.items()}
        return Answer(status, json.dumps(content), {"Content-Type": "application/json", **limits, **(headers or {})})
