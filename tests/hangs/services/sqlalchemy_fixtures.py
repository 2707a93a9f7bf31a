r"""The program drops a table on one connection while its own session, on another, is still in the
transaction that read the table. PostgreSQL sees no deadlock, and the statement waits for ever.

After https://github.com/sqlalchemy/sqlalchemy/issues/4685.

python: services
verdict: summary
says: reset_schema
says: postgres|5432
"""
from sqlalchemy import create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from support import mark, ready_when_stuck, servers


class Base(DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customer"
    id: Mapped[int] = mapped_column(primary_key=True)


def reset_schema(engine):
    mark("resetting")
    Base.metadata.drop_all(engine)
    Base.metadata.create_all(engine)


def main():
    servers.postgres()
    engine = create_engine(servers.DATABASE_URL)
    Base.metadata.create_all(engine)
    session = Session(engine)
    session.add(Customer())
    session.commit()
    session.scalars(select(Customer)).all()
    ready_when_stuck("resetting")
    reset_schema(engine)


if __name__ == "__main__":
    main()
