import os

import pytest
from sqlalchemy import create_engine

os.environ["DATABASE_URL"] = "sqlite://"  # The models read it on import, and it may name a real database.


@pytest.fixture(autouse=True)
def database(tmp_path):
    from payables.models import Base, Session, Supplier

    engine = create_engine(f"sqlite:///{tmp_path}/payables.db")
    Session.configure(bind=engine)
    Base.metadata.create_all(engine)
    with Session.begin() as session:
        session.add_all(Supplier(code=code, name=code, iban=f"IBAN-{code}") for code in ("acme", "mueller"))
    yield
    engine.dispose()


@pytest.fixture(autouse=True)
def outside(monkeypatch):
    from stand_ins import StandIns

    with StandIns() as stand_ins:
        monkeypatch.setenv("BANK_URL", f"{stand_ins.url}/bank")
        monkeypatch.setenv("SLACK_URL", f"{stand_ins.url}/slack/")
        monkeypatch.setenv("SLACK_BOT_TOKEN", "made-up")
        monkeypatch.setenv("SLACK_CHANNEL", "payments")
        yield stand_ins
