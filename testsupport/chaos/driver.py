"""One run: waves of incidents with a fault in each, a calm in which to finish, and the verdict."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from redis import RedisError

from testsupport.chaos import checks
from testsupport.chaos.cases import draw_cases, number_in, settings_for
from testsupport.chaos.faults import KINDS, Faults
from testsupport.chaos.people import People
from testsupport.chaos.relay import Relay
from testsupport.chaos.witnesses import Witnesses
from testsupport.forks import TOCSIN
from testsupport.installation import Installation, holds_within
from testsupport.stack import RedisServer

_WAVE = 40
_OVERLAP = 2
# Seconds, and longer than any witness takes to answer.
_QUIET = 2


@dataclass(frozen=True)
class Plan:
    incidents: int = 2000
    # Fixes the incidents and the order of faults. Where each fault lands is up to the scheduler.
    seed: int = 1
    backend: str = "core"
    faults: tuple[str, ...] = KINDS
    workers: int = 3
    lease: float = 4
    # Seconds with no incident finishing, after the last fault, until the rest count as stuck.
    patience: float = 60
    worker_command: tuple[str, ...] = (*TOCSIN, "worker")


@dataclass
class Verdict:
    # By promise.
    breaches: dict[str, list[str]] = field(default_factory=dict)
    faults: Counter = field(default_factory=Counter)
    counts: dict[str, int] = field(default_factory=dict)

    @property
    def broken(self):
        return {promise: found for promise, found in self.breaches.items() if found}


def run(plan, folder, say=lambda text: None):
    cases = draw_cases(plan.incidents, plan.seed)
    with ExitStack() as held:
        witnesses = held.enter_context(Witnesses(cases))
        stack = held.enter_context(Installation(folder, worker_command=plan.worker_command))
        stack.redis = RedisServer(folder, backend=plan.backend)
        relay = held.enter_context(Relay(stack.redis.port))
        settings = settings_for(witnesses, plan.lease)
        settings |= {"redis_url": relay.url, "checkpoints": {"backend": plan.backend}}
        stack.start(settings, workers=plan.workers)

        people, faults = People(stack.http, cases), Faults(stack, relay, witnesses, plan.lease)
        calm = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            reviewer = pool.submit(people.review_until, calm)
            try:
                _storm(plan, cases, stack, people, faults, say)
                _let_finish(plan, stack, witnesses)
            finally:
                calm.set()
            reviewer.result()
        say("judging")
        verdict = _judge(cases, people, witnesses)
        verdict.faults = faults.done
        verdict.breaches["no process ended by itself"] = list(stack.deaths())
        verdict.breaches["no key leaked"] = _expire_all(plan, stack, people)
        return verdict


def _storm(plan, cases, stack, people, faults, say):
    chance = random.Random(plan.seed)
    waves, deck = max(len(plan.faults), len(cases) // _WAVE), []
    while len(deck) < waves:
        deck += chance.sample(plan.faults, len(plan.faults))
    with ThreadPoolExecutor(_OVERLAP + 1) as pool:
        under_way = set()
        for wave, kind in enumerate(deck[:waves]):
            holds_within(plan.patience, lambda: _count(stack, "queued") < _WAVE)
            say(f"wave {wave + 1} of {waves}: {kind.replace('_', ' ')}")
            sending = pool.submit(people.send, cases[wave::waves])
            time.sleep(chance.uniform(0.1, 0.8))
            under_way.add(pool.submit(faults.inflict, kind, random.Random(chance.random())))
            sending.result()
            if len(under_way) == _OVERLAP:
                mended, under_way = wait(under_way, return_when=FIRST_COMPLETED)
                for fault in mended:
                    fault.result()
        for fault in under_way:
            fault.result()


def _let_finish(plan, stack, witnesses):
    def left():
        notices = stack.redis.client.zcard("tocsin:outbox:due:webhooks.witness")
        return _count(stack, "queued", "running", "waiting") + notices

    # A worker that has just been thawed may yet do harm to incidents that others have finished.
    thawed = time.monotonic()
    holds_within(plan.patience, lambda: time.monotonic() - max(thawed, witnesses.heard) > _QUIET)
    fewest = left()
    while fewest and holds_within(plan.patience, lambda than=fewest: left() < than):
        fewest = left()


def _count(stack, *statuses):
    with suppress(RedisError):
        return stack.count(*statuses)
    return 0


def _judge(cases, people, witnesses):
    incidents = people.incidents()
    completed = [incident for incident in incidents if incident["status"] == "completed"]
    stories = [_story(cases, people, witnesses, incident) for incident in completed]
    breaches = {"no incident lost or stuck": [*checks.lost_or_stuck(people.accepted, incidents)]}
    for promise, check in checks.OF_EACH_INCIDENT.items():
        breaches[promise] = [
            f"{story.incident['id']}: {breach}" for story in stories for breach in check(story)
        ]
    breaches["no decision refused"] = people.refusals
    costs = people.ask("GET", "/v1/costs")
    breaches["the roll-ups agree with the ledger"] = [*checks.wrong_rollups(incidents, costs)]
    actions = [action for incident in incidents for action in incident["actions"]]
    counts = {
        "incidents completed": len(completed),
        "takeovers": sum(story.takeovers for story in stories),
        "model calls": sum(len(story.model_requests) for story in stories),
        "model calls repeated, having been in flight": sum(s.repeated_calls for s in stories),
        "reviews": sum(len(incident["reviews"]) for incident in incidents),
        "action calls": sum(len(story.action_keys) for story in stories),
        "unknown outcomes put to a person": sum(one["status"] == "unknown" for one in actions),
    }
    return Verdict(breaches, counts=counts)


def _story(cases, people, witnesses, incident):
    number = number_in(incident["title"])
    return checks.Story(
        case=cases[number],
        incident=incident,
        timeline=people.timeline(incident["id"]),
        checkpoints=people.ask("GET", f"/v1/incidents/{incident['id']}/checkpoints")["items"],
        model_requests=witnesses.answered[number],
        action_keys=witnesses.action_keys[number],
        report_ids=witnesses.report_ids[number],
    )


def _expire_all(plan, stack, people):
    """Resolve every incident, bring its retention timers forward, and see what is left."""
    redis = stack.redis.client
    for incident_id in people.accepted.values():
        people.ask("POST", f"/v1/incidents/{incident_id}/resolve")
    if timers := redis.zrange("tocsin:timers", 0, -1):
        redis.zadd("tocsin:timers", dict.fromkeys(timers, 0), xx=True)
    # A crash of a worker and of Redis, as soon as the first incident has gone.
    before = redis.dbsize()
    holds_within(plan.patience, lambda: redis.dbsize() < before, pause=0.002)
    stack.workers.pop().kill()
    stack.redis.kill()
    stack.redis.start()
    stack.add_worker()
    fewest = redis.dbsize()
    while any(checks.leaked_keys(redis)):
        # A timer that the dead worker had in hand comes due again after a minute.
        if timers := redis.zrange("tocsin:timers", 0, -1):
            redis.zadd("tocsin:timers", dict.fromkeys(timers, 0), xx=True)
        if not holds_within(plan.patience / 4, lambda than=fewest: redis.dbsize() < than):
            break
        time.sleep(0.5)
        fewest = redis.dbsize()
    return list(checks.leaked_keys(redis))
