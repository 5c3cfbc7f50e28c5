"""Senders and reviewers, who know only the API and try again when it does not answer."""

import json
import time
from itertools import takewhile

import httpx

from testsupport.chaos.cases import number_in

_PATIENCE = 120


class People:
    def __init__(self, http, cases):
        self._http = http
        self._cases = cases
        # By case number, the id that came with its 202.
        self.accepted = {}
        self.refusals = []

    def send(self, cases):
        for case in cases:
            if case.number % 3:
                self.accepted[case.number] = self.ask("POST", "/v1/incidents", case.request)["id"]
            else:
                taken = self.ask("POST", "/v1/webhooks/alertmanager", case.group)["alerts"]
                self.accepted[case.number] = taken[1]["incident_id"]

    def review_until(self, stopped):
        while not stopped.wait(0.3):
            for incident in self.incidents(status="waiting"):
                if review := incident["review"]:
                    case = self._cases[number_in(incident["title"])]
                    path = f"/v1/incidents/{incident['id']}/reviews/{review['id']}"
                    for _ in range(1 + case.number % 2):  # half of them click twice
                        try:
                            self.ask("POST", path, {"decision": _decision(case, review)})
                        except httpx.HTTPStatusError as refusal:
                            self.refusals.append(f"{path}: {refusal.response.text}")

    def incidents(self, **filters):
        found, query = [], {"limit": 200, **filters}
        while True:
            page = self.ask("GET", "/v1/incidents", params=query)
            found += page["items"]
            if not page["next_cursor"]:
                return found
            query["cursor"] = page["next_cursor"]

    def timeline(self, incident_id):
        """As far as it goes. If the incident has been opened again, its stream never ends."""
        with self._http.stream("GET", f"/v1/incidents/{incident_id}/events") as response:
            lines = takewhile(
                lambda line: line[:1] != ":", response.raise_for_status().iter_lines()
            )
            return [json.loads(line[5:]) for line in lines if line.startswith("data:")]

    def ask(self, method, path, body=None, **options):
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            try:
                response = self._http.request(method, path, json=body, **options)
                if response.status_code != 503:
                    return response.raise_for_status().json()
            except httpx.TransportError:
                pass
            time.sleep(0.1)
        raise TimeoutError(f"{method} {path} got no answer for {_PATIENCE} s")


def _decision(case, review):
    if review["kind"] == "unknown_outcome":
        return "reject"  # approving would ask for a second call
    return "approve" if case.approved or not review["action"] else "reject"
