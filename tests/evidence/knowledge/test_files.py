import pytest

from domain.errors import BadInput
from evidence.knowledge import built_in, knowledge_of
from evidence.logs.requests import Requests
from evidence.logtext.complaints import complaint_in
from infra.settings import Settings
from tests.evidence.logs.test_blame import blamed, running
from tests.evidence.logs.test_estates import at_onset, report_on


def test_a_users_file_comes_before_the_built_in_ones(tmp_path):
    (tmp_path / "ledger.toml").write_text(
        "[recognise]\nports = [5432]\n[remedies]\nlock = 'Run ledgerctl unlock.'"
    )
    knowledge = knowledge_of(Settings(knowledge={"dirs": [tmp_path]}))
    assert knowledge.recognised_in("db:5432").name == "ledger"
    assert knowledge.remedy("ledger", "lock") == "Run ledgerctl unlock."
    assert built_in().recognised_in("db:5432").name == "postgres"


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("[[lines]]\npattern = '('", r"lines\.0\.pattern: .*regular expression"),
        ("role = ", "line 1|end of"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, text, told):
    (tmp_path / "ledger.toml").write_text(text)
    with pytest.raises(BadInput, match=rf"ledger\.toml: .*({told})"):
        knowledge_of(Settings(knowledge={"dirs": [tmp_path]}))


def samples(section):
    rows = [(one, row) for one in built_in().software for row in getattr(one, section)]
    return [pytest.param(one, row, id=f"{one.name}-{n}") for n, (one, row) in enumerate(rows)]


@pytest.mark.parametrize(("software", "row"), samples("errors"))
def test_each_errors_sample_is_read_as_its_row_says(software, row):
    assert row.sample
    for sample in row.sample:
        complaint = complaint_in(sample)
        read = complaint.kind, complaint.blames_dependency, complaint.software or "any"
        assert read == (row.kind, row.blames == "dependency", software.name)


@pytest.mark.parametrize(("software", "row"), samples("lines"))
def test_each_lines_sample_is_told_in_its_rows_words(software, row):
    claim = blamed({"web": running(*row.sample)})

    assert claim["kind"] == row.kind
    assert row.means.partition("{")[0] in claim["statement"]
    assert "{" not in claim["statement"]


@pytest.mark.parametrize(("software", "row"), samples("access"))
def test_each_access_formats_sample_gives_its_request(software, row):
    assert row.sample
    for sample in row.sample:
        request = Requests(built_in()).read(sample)
        assert (request.status, request.path) == (500, "/cart")
        assert request.client in ("10.0.0.7", "2001:db8::7")


async def test_a_users_lines_and_errors_are_read(tmp_path):
    (tmp_path / "ledger.toml").write_text(
        "role = 'database'\n[recognise]\npattern = 'ledger'\n"
        "[[errors]]\npattern = 'books are closed'\nkind = 'errors'\n"
        "[[lines]]\npattern = 'sealed (?P<book>\\w+)'\nuntil = 'opened (?P<book>\\w+)'\n"
        "kind = 'read_only'\nmeans = 'has sealed {book}'\nremedy = 'Run unseal {book}.'"
    )
    logs = {"web": running("ERROR books are closed"), "ledger": at_onset("INFO sealed sales")}

    report = await report_on(tmp_path, logs, knowledge={"dirs": [tmp_path]})

    assert report["summary"].startswith("ledger has sealed sales: ")
    assert report["steps"] == ["Run unseal sales."]
