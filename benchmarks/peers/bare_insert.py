"""A FastAPI route that inserts one row, with no key, no check and no event."""

import os

from fastapi import FastAPI
from pydantic import BaseModel
from sqlalchemy import create_engine, make_url
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    pass


class Row(Base):
    __tablename__ = "bare_rows"

    id: Mapped[int] = mapped_column(primary_key=True)
    model: Mapped[str]
    dataset: Mapped[str]


class Body(BaseModel):
    model: str
    dataset: str


url = make_url(os.environ["HUBTUNE_DATABASE_URL"]).set(drivername="postgresql+psycopg")
engine = create_engine(url, pool_size=10)
Base.metadata.create_all(engine)
app = FastAPI()


@app.post("/jobs", status_code=201)
def create(body: Body) -> dict[str, int]:
    with Session(engine, expire_on_commit=False) as session:
        session.add(row := Row(**dict(body)))
        session.commit()
    return {"id": row.id}
