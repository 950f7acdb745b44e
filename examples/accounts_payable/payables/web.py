"""The web application: sign-in, the chat page and its tokens, and invoices that come as a form."""

import os
from contextlib import asynccontextmanager
from datetime import date
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, Form, HTTPException, Request
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from sqlalchemy.exc import IntegrityError
from starlette.middleware.sessions import SessionMiddleware

from payables import finance
from payables.fields import Euros, Number, SupplierCode
from payables.models import Invoice, Session, Supplier, User
from toolq import ApiError, Client

# Its key may only submit. It gives up soon, so that requests do not pile up while toolq is away.
toolq = Client(retry_seconds=1)


@asynccontextmanager
async def lifespan(app: FastAPI):
    summary = {"agent": "reporter", "input": "Post this week's summary."}
    toolq.put_schedule("weekly-summary", summary, cron="0 8 * * MON", timezone="Europe/Berlin")
    yield


app = FastAPI(lifespan=lifespan)
app.add_middleware(SessionMiddleware, secret_key=os.environ["SESSION_SECRET"], max_age=8 * 3600)
app.include_router(finance.router)


def signed_in(request: Request) -> str:
    if "user" not in request.session:
        raise HTTPException(401, "Sign in first.")
    return request.session["user"]


@app.post("/session", status_code=204)
def sign_in(
    request: Request, name: Annotated[str, Form(pattern=r"^\w+$")], password: Annotated[str, Form()]
) -> None:
    with Session() as session:
        user = session.get(User, name)
    if user is None or not user.has_password(password):
        raise HTTPException(401, "The name or the password is wrong.")
    request.session["user"] = user.name


@app.delete("/session", status_code=204)
def sign_out(request: Request) -> None:
    request.session.clear()


@app.post("/token")
def create_token(user: Annotated[str, Depends(signed_in)]) -> dict:
    """With this token the page talks to toolq itself, as this user and only to the clerk."""
    try:
        token = toolq.create_token(user, "clerk")
    except ApiError as error:
        raise HTTPException(503, f"toolq gave no token: {error.code}.") from None
    return {"user": user, "token": token.token, "url": os.environ["TOOLQ_URL"]}


class NewInvoice(BaseModel):
    supplier: SupplierCode
    number: Number
    amount: Euros
    due: date


@app.post("/invoices", status_code=201)
def add_invoice(invoice: Annotated[NewInvoice, Form()], user: Annotated[str, Depends(signed_in)]) -> dict:
    """The row and the job commit together, so neither can exist without the other."""
    try:
        with Session.begin() as session:
            if session.get(Supplier, invoice.supplier) is None:
                raise HTTPException(422, "There is no such supplier.")
            session.add(Invoice(**invoice.model_dump(), owner=user))
            job = toolq.submit(f"Pay {invoice.model_dump_json()}", agent="clerk", user=user, within=session)
    except IntegrityError:
        raise HTTPException(409, "This invoice is already recorded.") from None
    return {"job": job.id}


app.mount("/", StaticFiles(directory=Path(__file__).parents[1] / "page/public", html=True))
