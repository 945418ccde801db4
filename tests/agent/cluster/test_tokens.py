import pytest

from fleetbench.agent.cluster import tokens
from fleetbench.agent.cluster.address import check
from fleetbench.plumbing.child import Child, CrashError
from fleetbench.plumbing.errors import InputError


def test_a_token_from_a_file_or_a_variable_is_kept_out_of_messages(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("filed-secret\n")
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(tmp_path / "token"))
    assert tokens.conceal("Bearer filed-secret.") == "Bearer <token>."
    monkeypatch.setenv("RAY_AUTH_TOKEN", "other-secret")
    assert tokens.conceal("Bearer other-secret.") == "Bearer <token>."


def test_a_childs_last_words_cannot_hold_the_token(tmp_path, monkeypatch):
    (tmp_path / "blabbing.py").write_text(
        "import os\ndef main(link): raise SystemExit(os.environ.get('RAY_AUTH_TOKEN', 'no token'))"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("RAY_AUTH_TOKEN", "secret")
    with Child("blabbing:main") as child, pytest.raises(CrashError, match="no token"):
        child.receive(120)


@pytest.mark.parametrize("address", ["ray://me:secret@127.0.0.1:1", "127.0.0.1:1?token=secret"])
def test_an_address_with_credentials_is_refused_and_not_repeated(address):
    with pytest.raises(InputError, match="must not hold credentials") as refusal:
        check(address)
    assert "secret" not in str(refusal.value)
