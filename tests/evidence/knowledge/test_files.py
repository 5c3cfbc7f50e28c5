import pytest

from domain.errors import BadInput
from evidence.knowledge import built_in, knowledge_of
from infra.settings import Settings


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
