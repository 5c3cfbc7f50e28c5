"""Reads an incident whole, applies the migrations that it lacks, and stores it again at once."""

from typing import Any

import orjson

from infra.checkpoints.bodies import open_bodies
from infra.store.database import Argument, Command, Database
from infra.store.journal import Journal
from infra.store.keys import FORMAT
from infra.store.migrations import format_3
from infra.store.migrations.journals import migrated_journal
from infra.store.migrations.migration import Migration, StoredIncident
from infra.store.records import PUBLISHED, pairs

# Oldest first.
MIGRATIONS: tuple[Migration, ...] = (format_3.MIGRATION,)
# State fields that the incident's hash may hold. Keep one here when it is published no longer.
_EVER_PUBLISHED = PUBLISHED


async def rewrite(database: Database, incident_id: str) -> None:
    while parts := await database.call("migrate_read", id=incident_id, format=FORMAT):
        backend, mark, *stored = parts
        commands = await _commands(database, incident_id, backend.decode(), stored)
        words: list[Argument] = [word for command in commands for word in (len(command), *command)]
        await database.call("migrate", *words, id=incident_id, format=FORMAT, mark=mark.decode())


async def _commands(
    database: Database, incident_id: str, backend: Any, stored: list[Any]
) -> list[Command]:
    def key(*part: str) -> str:
        return database.keys.incident(incident_id, *part)

    fields, reviews, calls = map(pairs, stored[:3])
    samples, entries = stored[3:]
    questions = {name: orjson.loads(value) for name, value in reviews.items() if ":" not in name}
    # An intent's record follows a token.
    tokens = {name: value[: value.index(b"{")] for name, value in calls.items()}
    records = {name: orjson.loads(calls[name][len(token) :]) for name, token in tokens.items()}
    decisions = {
        name: orjson.loads(reviews[name]) for name in reviews if name.endswith(":decision")
    }
    feedback = {name: orjson.loads(fields[name]) for name in fields.keys() & {"feedback"}}
    incident = StoredIncident(
        id=incident_id,
        severity=fields["severity"].decode(),
        samples=[orjson.loads(sample) for sample in samples],
        reviews=list(questions.values()),
        calls=list(records.values()),
        remarks=list(filter(None, [*decisions.values(), *feedback.values()])),
        mask=database.settings.alert_mask,
    )
    was_published = _EVER_PUBLISHED & fields.keys()
    published = {name: orjson.loads(fields[name]) for name in was_published}
    seed = orjson.loads(fields.get("seed", b"null"))

    migrations = [one for one in MIGRATIONS if one.format > int(fields["format"])]
    for migration in migrations:
        migration.incident(incident)
        migration.edit(published, incident)
        if seed:
            migration.edit(seed["values"], incident)
            seed["after"] = seed["after"] and migration.successors([seed["after"]])[0]

    commands: list[Command] = [("HDEL", key(), name) for name in was_published - published.keys()]
    for name, value in (published | feedback | ({"seed": seed} if seed else {})).items():
        commands.append(("HSET", key(), name, orjson.dumps(value)))
    for position, sample in enumerate(incident.samples):
        commands.append(("LSET", key("samples"), position, orjson.dumps(sample)))
    for name, question in (questions | decisions).items():
        commands.append(("HSET", key("reviews"), name, orjson.dumps(question)))
    for name, record in records.items():
        commands.append(("HSET", key("actions"), name, tokens[name] + orjson.dumps(record)))
    if entries:
        bodies = await open_bodies(database, backend)
        journal = await migrated_journal(Journal(entries), bodies, migrations, incident)
        commands += ("DEL", key("journal")), ("RPUSH", key("journal"), journal)
    return commands
