"""What search knows of the language of operations, whatever the runbooks are about."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from evidence.words import term_set, terms

# Words in any alert about anything. A few runbooks are too few to learn this from.
_COMMONPLACE = """
alert alarm warning critical firing triggered detected reported reporting experiencing
encountered observed occurring happening issue problem incident status state condition
high low elevated increased many much large number rate level value percent percentage
threshold second minute hour day week time long longer less almost nearly soon running
service instance cluster system production prod staging environment use used usage
utilization fix resolve handle troubleshoot debug investigate check step procedure runbook
guide response cause caused due possible expected current new out up monitor warn
fatal anomaly normal unusual
"""

# Words that say that something is wrong, without saying what.
_TROUBLE = "error fail failure down slow not"

_SYNONYMS = """
fail, failure, error, err, errs, unsuccessful, broken, exception
error, 5xx, 500, 502, 503, 504
down, unreachable, unavailable, offline, outage, dead, unresponsive, disappeared, gone
down, unreachable, unavailable, not responding, not reachable, not available, not reach
missing, absent, disappeared, lost, gone, skipped
slow, latency, sluggish, duration, response time, too long, p99, p95
lag, behind, delay, backlog, late, backing up, piling up
stale, outdated, freshness, late, not updated
full, exhausted, out of space, fill, capacity, saturated, no space, run out, depleted
limit, max, maximum, maxed, cap, ceiling, capacity
high, elevated, excessive, spike, many, increased
exceed, hit, reached, breach
almost, nearly, near, close, approaching
disk, filesystem, file system, drive, partition, fs
disk, volume, storage
persistent volume, pv, pvc
memory, ram, mem, heap
oom, out of memory, oomkilled
cpu, processor
node, host, machine, server, vm
member, peer
primary, master
database, db
postgres, postgresql, pg
kubernetes, kube, k8s
api server, apiserver, api
certificate, cert, tls, ssl, x509
expire, expiry, expiration
renew, rotate, rotation
config, configuration, settings
crash, crashloop, crashlooping, restart
stuck, hung, hang, stalled, frozen, not progressing, blocked
mismatch, not match, inconsistent, differ, different, disagree, diverge
mismatch, fewer, desired
skew, drift, offset
sync, synchronize, synchronization
clock, ntp, chrony, system time
flapping, unstable, bouncing, intermittent
ready, readiness
unready, not ready
not, missing, lost
unhealthy, not healthy, degraded
insufficient, not enough, too few
deploy, deployment, release
rollout, roll out, update, upgrade
startup, start up, start, boot, launch
rollback, roll back, revert, undo
failover, fail over, promote, switchover
replica, replication, standby
job, cronjob, cron, batch
complete, completion, finish
send, sent, deliver, delivery
receive, rx, inbound, incoming
receive, ingest
transmit, tx, outbound, outgoing
reject, refuse, denied, decline
drop, discard
connection, conn, connectivity, contact
conntrack, connection tracking
auth, authentication, login, log in, sign in, signin
password, credential, secret
throttle, rate limit, 429
timeout, timed out, deadline
hpa, autoscaler
dlq, dead letter
gc, garbage collection
dns, name resolution
lb, load balancer
network interface, nic
file descriptor, fd, open files
bad, invalid, incorrect, wrong, malformed, misconfigured
duplicate, repeated, twice
notification, alert
email, mail, smtp
"""

Phrase = tuple[str, ...]


def is_commonplace(term: str) -> bool:
    return term in term_set(_COMMONPLACE)


def means_trouble(term: str) -> bool:
    return term in term_set(_TROUBLE)


def is_specific(term: str) -> bool:
    return not is_commonplace(term) and not means_trouble(term)


class Synonyms:
    def __init__(self, own: Iterable[Sequence[str]] = ()) -> None:
        self._alike: dict[Phrase, set[str]] = defaultdict(set)
        for group in (*(line.split(", ") for line in _SYNONYMS.strip().split("\n")), *own):
            phrases = [phrase for text in group if (phrase := tuple(terms(text)))]
            for phrase in phrases:
                self._alike[phrase].update(" ".join(other) for other in phrases if other != phrase)

    def of(self, phrase: Phrase) -> set[str]:
        """Other ways to say it; those of several terms are joined by spaces."""
        return self._alike.get(phrase, set())
