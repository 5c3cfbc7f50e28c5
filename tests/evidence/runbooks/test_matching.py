import shutil

import pytest

from evidence.runbooks import Runbooks
from evidence.runbooks.source import RunbookSource
from evidence.sources import Sources
from infra.settings import settings_from
from tests.evidence.runbooks.gathering import (
    COMPANY,
    alert,
    context_for,
    gather,
    offered,
    question,
    steps_taken,
)

LAG = "database/replication-lag.md"
CERTIFICATES = "platform/certificates.md"
HANDBOOK = "platform/handbook.md"
POOL = "checkout/pool.md"


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("https://git.example.com/ops/blob/main/runbooks/database/replication-lag.md?x=1#L3", LAG),
        ("https://docs.example.com/Database/Replication-Lag/", LAG),
        ("https://docs.example.com/database/replication-lag/index.html", LAG),
        ("https://docs.example.com/#/database/replication-lag", LAG),
        ("https://wiki.example.com/pages/4711/Postgres+replication+lag", LAG),
        ("https://docs.example.com/payments/high-latency", "payments/high-latency.md"),
        ("checkout/high-latency.md", "checkout/high-latency.md"),
        ("https://docs.example.com/database/high-latency", None),
        ("https://docs.example.com/high-latency", None),
        ("https://docs.example.com/", None),
        ("https://[broken", None),
    ],
)
async def test_a_runbook_url_is_followed_by_its_ending_only_when_that_is_unambiguous(url, path):
    findings, _ = await gather(alert("Monitor 7", url=url))

    found = [(finding["data"]["path"], finding["data"]["matched_by"]) for finding in findings]
    assert found == ([(path, "url")] if path else [])


@pytest.mark.parametrize(
    ("labels", "path"),
    [
        ({"alertname": "ReplicationLag"}, LAG),
        ({"alertname": "postgres_replication_lag"}, LAG),
        ({"alertname": "TLSCertificateExpiring"}, CERTIFICATES),
        ({"alertname": "CheckoutPoolExhausted"}, POOL),
        ({"alertname": "KafkaConsumerLag"}, HANDBOOK),
        ({"alertname": "HighLatency", "service": "payments"}, "payments/high-latency.md"),
    ],
)
async def test_an_alert_name_finds_its_runbook_in_one_step(labels, path):
    subject = alert("Monitor 7", **labels)
    [finding], unchecked = await gather(subject)

    assert (finding["data"]["path"], finding["data"]["matched_by"], unchecked) == (path, "name", [])
    assert await steps_taken(subject, context_for()) == ["look_up"]


@pytest.mark.parametrize(
    ("subject", "path"),
    [
        (alert("PostgreSQL replica is 300 s behind", alertname="PgStandbyDelay"), LAG),
        (alert("SSL cert for shop.example.com expires in 5 days"), CERTIFICATES),
        (alert("Filesystem on web-3 is out of space"), HANDBOOK),
        (alert("Checkout has run out of DB connections"), POOL),
        (alert("Payments API is slow"), "payments/high-latency.md"),
        (alert("Slow responses", service="checkout"), "checkout/high-latency.md"),
        (alert("Monitor 7 triggered", "Postgres replication is lagging. See the graph."), LAG),
        (alert("certficate expirng"), CERTIFICATES),
        (alert("Checkout shoppers wait endlessly", "The connection pool is exhausted."), POOL),
        (alert("Standby serves ancient rows", "Postgres replication lag is ten minutes."), LAG),
    ],
)
async def test_other_words_for_the_same_trouble_are_found_by_search(subject, path):
    assert await offered(subject) == path


@pytest.mark.parametrize(
    "subject",
    [
        alert("Inventory database connection pool exhausted"),
        alert("MySQL replication lag"),
        alert("High latency", alertname="HighLatency", service="search"),
        alert("High error rate on checkout"),
        alert("Redis is down", "The cache does not answer.", alertname="RedisDown"),
        alert("Domain registration expiring"),
        alert("Warning"),
        alert(""),
        question("Why did revenue drop in the orders table?"),
        question("Who owns the database?"),
    ],
    ids=lambda subject: subject["title"],
)
async def test_a_near_miss_is_not_offered(subject):
    findings, [reason] = await gather(subject)

    assert findings == []
    assert reason.startswith("no runbook fits")


async def test_a_declined_neighbour_is_named_without_its_steps():
    findings, [reason] = await gather(alert("MySQL replication lag"))

    assert findings == []
    assert reason.endswith(f"the nearest is Postgres replication lag ({LAG})")


async def test_a_numbered_title_in_prose_is_found_by_the_text_under_it(tmp_path):
    text = "# RB-31: Nobody finds anything\n\nThe Elasticsearch cluster is red.\n\n1. Reindex.\n"
    (tmp_path / "31.md").write_text(text)
    context = context_for(tmp_path)

    [finding], _ = await gather(alert("Elasticsearch red", alertname="ElasticsearchRed"), context)

    assert finding["summary"].startswith("Closest runbook Nobody finds anything (31.md)")
    assert await offered(alert("Elasticsearch heap is full"), context) is None


async def test_a_sibling_that_mentions_the_subject_is_not_offered(tmp_path):
    (tmp_path / "a.md").write_text("# NodeNotReady\n\nA node is not ready, so no pod starts on it.")
    (tmp_path / "b.md").write_text("# PodEvicted\n\nIt used too much disk.")

    assert await offered(alert("Pod is not ready"), context_for(tmp_path)) is None


async def test_a_folder_of_two_runbooks_both_finds_and_declines(tmp_path):
    for path in (LAG, CERTIFICATES):
        shutil.copy(COMPANY / path, tmp_path)
    context = context_for(tmp_path)

    assert await offered(alert("Postgres standby lagging"), context) == "replication-lag.md"
    assert await offered(alert("Postgres is out of memory"), context) is None


async def test_rewriting_is_bounded_and_the_reason_says_what_was_tried():
    subject = alert("Monitor on web-3 triggered", "Queue of invoices is growing.")
    rounds = ["search", "rewrite"]

    assert await steps_taken(subject, context_for()) == ["look_up", *rounds * 3]
    assert await steps_taken(subject, context_for(max_rewrites=0)) == ["look_up", *rounds]
    _, [reason] = await gather(subject)
    assert '"Monitor on web-3 triggered", then' in reason
    assert "queue invoices growing" in reason


async def test_a_team_can_add_its_own_synonyms():
    subject = alert("Till database connection pool exhausted")

    assert await offered(subject) is None
    assert await offered(subject, context_for(synonyms=[["till", "checkout"]])) == POOL


@pytest.mark.parametrize(
    ("asked", "answer", "heading"),
    [
        ("How long are base backups retained?", "35 days", "Notes"),
        ("how do I rotate the VPN key?", "`wg genkey`", "Rotating the VPN key"),
        ("How do I renew the TLS certificate?", "`certbot renew`", "TLS certificate expiring"),
        ("What does KafkaConsumerLag mean?", "reads more slowly", "KafkaConsumerLag"),
        ("What should I do about Postgres replication lag?", "Cancel long", "Remediation"),
    ],
)
async def test_a_question_gets_the_passage_that_answers_it(asked, answer, heading):
    [finding], _ = await gather(question(asked))

    assert answer in finding["summary"]
    assert finding["data"]["heading"].endswith(heading)
    first, last = finding["data"]["lines"]
    lines = (COMPANY / finding["data"]["path"]).read_text().split("\n")
    assert answer in " ".join(lines[first - 1 : last])


async def test_the_models_tool_searches_and_names_the_nearest_when_nothing_fits():
    [tool] = context_for().sources[RunbookSource].library.tools()

    assert "certbot renew" in await tool.run({"query": "ssl cert expiry"})
    declined = await tool.run({"query": "mysql replication lag"})
    assert declined.startswith("No runbook fits. Nearest titles")
    assert "Postgres replication lag" in declined
    assert "Pause the nightly import" in await tool.run({"query": "Postgres replication lag"})


def test_without_a_folder_there_is_no_tool_and_no_gathering():
    settings = settings_from({})

    assert Runbooks(settings).tools() == []
    assert Sources(settings).get(RunbookSource) is None
    assert context_for().sources.get(RunbookSource)
