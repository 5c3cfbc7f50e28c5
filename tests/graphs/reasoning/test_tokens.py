import pytest

from testsupport.tokens import build, requests_of


async def test_tokens_do_not_grow_with_the_data(tmp_path, ledger_redis):
    sent = []
    for rows in (80, 20_000):
        (folder := tmp_path / str(rows)).mkdir()
        sent.append(await requests_of(folder, *build(folder, rows), ledger_redis))

    small, large = sent
    assert large["cheap"].input_tokens == pytest.approx(small["cheap"].input_tokens, rel=0.1)
    assert large["cheap"].input_tokens <= 1500
    assert large["strong"].input_tokens <= 2500
    assert "sql" in large["strong"].tools
