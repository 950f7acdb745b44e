"""`python -m payables.seed PASSWORD` makes the tables, two suppliers and four users."""

import sys

from payables.models import Base, Session, Supplier, User

ROLES = {"ada": "buyer", "bob": "buyer", "fay": "finance", "gus": "finance"}


def seed(password: str) -> None:
    with Session.begin() as session:
        Base.metadata.create_all(session.connection())
        session.merge(Supplier(code="acme", name="Acme Tools", iban="DE89370400440532013000"))
        session.merge(Supplier(code="mueller", name="Müller & Söhne", iban="AT611904300234573201"))
        for name, role in ROLES.items():
            user = User(name=name, role=role, slack_id=f"U{name.upper()}")
            user.set_password(password)
            session.merge(user)


if __name__ == "__main__":
    seed(sys.argv[1])
