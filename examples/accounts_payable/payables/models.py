"""The application's tables. Caps, approvals, the audit log, the pause and due dates need none."""

import hashlib
import os
import secrets
from datetime import date
from decimal import Decimal

from sqlalchemy import ForeignKey, Numeric, create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship, sessionmaker

# toolq's tables are in this database too, so that an invoice and its job can commit together.
Session = sessionmaker(create_engine(os.environ["DATABASE_URL"]), expire_on_commit=False)


class Base(DeclarativeBase):
    pass


class User(Base):
    __tablename__ = "users"

    # This one name is their jobs' `user` and their name as an approver, so they cannot approve their own.
    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    slack_id: Mapped[str] = mapped_column(unique=True)
    salt: Mapped[bytes]
    password_hash: Mapped[bytes]

    def set_password(self, password: str) -> None:
        self.salt = secrets.token_bytes(16)
        self.password_hash = self._hash(password)

    def has_password(self, password: str) -> bool:
        return secrets.compare_digest(self._hash(password), self.password_hash)

    def _hash(self, password: str) -> bytes:
        return hashlib.scrypt(password.encode(), salt=self.salt, n=2**14, r=8, p=5)


class Supplier(Base):
    __tablename__ = "suppliers"

    code: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    iban: Mapped[str]  # No tool can change it, so a forged invoice cannot redirect a payment.


class Invoice(Base):
    __tablename__ = "invoices"

    supplier: Mapped[str] = mapped_column(ForeignKey(Supplier.code), primary_key=True)
    number: Mapped[str] = mapped_column(primary_key=True)
    owner: Mapped[str] = mapped_column(ForeignKey(User.name), index=True)
    amount: Mapped[Decimal] = mapped_column(Numeric(11, 2))
    due: Mapped[date]
    paid_on: Mapped[date | None]
    document: Mapped[bytes | None] = mapped_column(deferred=True)

    payee: Mapped[Supplier] = relationship(lazy="joined")
