"""Every Redis key. Names, types and meanings are part of the stored format.

All start with `<prefix>:`. Times are milliseconds on the Redis server's clock.

meta                hash   `format`, and the checkpoint `backend` chosen on first start
due:<lane>          zset   incident id -> when it became due; lanes high, medium, low and alone
leases              zset   incident id -> when its lease runs out
workers             set    workers that have subscribed or claimed
worker:<name>       (pub/sub channel) subscribed to for as long as that worker lives
timers              zset   "<kind>|<incident id>|<detail>" -> when it fires
outcomes            zset   resolved incident id -> when its blamed fault is next looked at
turn:<job>          string held for a moment by the one worker that does a shared job
index               zset   "<term>\\0<incident id>", all scored 0, for listing and search
alerts              hash   alert identity -> the latest incident that held it
groups              hash   group key -> the latest incident of that group
storm:<group key>   string how many of the group's workloads have lately begun to fail; expires
resolved:<identity> string a resolve that came before its firing; expires
events              (pub/sub channel) the id of each incident whose timeline grows
ended               zset   incident id -> when it ended
broker:*                   Celery's wake-up queue
bodies:*                   checkpoint bodies of the `modules` backend

incident:<id>       hash   the alert side, the run's lease and counters, and the published state
  :alerts           hash   alert identity -> its status and times
  :samples          list   the first alerts, whole
  :latest           hash   alert identity -> a later alert, or a later form of one, whole; bounded
  :terms            set    the search terms that later alerts brought
  :things           zset   a workload, machine or the like -> how many alerts about it fire
  :members          zset   the other incidents of the outage that this one leads
  :turns            list   turns asked for from outside; the run applies them in order
  :reviews          hash   review id -> the question; "<review id>:decision" -> its answer
  :actions          hash   action key -> its intent, then its outcome
  :journal          list   checkpoints and pending writes, in the order written
  :events           list   the timeline; an event's id is its position, from 1
  :ledger           hash   call id -> one model call
  :links            set    incidents that share a suspect with this one
  :deliveries       hash   delivery id -> one notification's state

A store module that owns keys of its own lists them in its docstring.
"""

FORMAT = 3

LANES = ("high", "medium", "low")
ALONE = "alone"

# Deleted with their incident.
INCIDENT_PARTS = (
    *("alerts", "samples", "latest", "terms", "members", "turns", "reviews", "actions"),
    *("journal", "events", "ledger", "links", "deliveries", "things"),
)


class Keys:
    def __init__(self, prefix: str) -> None:
        self.prefix = f"{prefix}:"

    def __call__(self, *parts: str) -> str:
        return self.prefix + ":".join(parts)

    def incident(self, incident_id: str, part: str | None = None) -> str:
        key = f"{self.prefix}incident:{incident_id}"
        return f"{key}:{part}" if part else key
