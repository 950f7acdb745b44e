"""Tools that the tests add to a Django project, to see what happens around a call."""

from asgiref.sync import sync_to_async
from celery import current_app
from django.conf import settings
from django.contrib.auth.models import Group
from django.db import connection
from django.utils import timezone, translation
from django.utils.translation import gettext_lazy

from toolq import tool

names = Group.objects.order_by("id").values_list("name", flat=True)
async_connections = []


@tool
def add_group(name: str) -> dict:
    """Add a group, and list them."""
    was_connected = connection.connection is not None
    Group.objects.create(name=name)
    return {"names": names.all(), gettext_lazy("note"): gettext_lazy("added"), "was_connected": was_connected}


@tool
async def add_group_async(name: str) -> dict:
    """The same, and whether an earlier call's connection is still open."""
    left_open = any(each.connection is not None for each in async_connections)
    await Group.objects.acreate(name=name)
    async_connections.append(await sync_to_async(lambda: connection.cursor().db)())
    return {"names": names.all(), "left_open": left_open}


@tool
def group(name: str) -> Group:
    """A whole object."""
    return Group.objects.get(name=name)


@tool(at_most_once=True)
def pay_and_look_up(name: str) -> int:
    """Stands for a tool that misses a row after its effect."""
    return Group.objects.get(name=name).id


@tool(retries=0)
def count_in(alias: str) -> int:
    """How many groups a database has."""
    return Group.objects.using(alias).count()


@tool
def addresses() -> list:
    """Where a task and a mail would go."""
    return [current_app.conf.broker_write_url, settings.EMAIL_BACKEND]


@tool
def move_to(zone: str, language: str) -> list:
    """Take a customer's time zone and language, and give those that the call began with."""
    before = [timezone.get_current_timezone_name(), translation.get_language()]
    timezone.activate(zone)
    translation.activate(language)
    return before


@tool(isolated=False)
def shared() -> None:
    """Makes the worker start its shared process."""
