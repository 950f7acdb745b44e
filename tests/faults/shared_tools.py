"""Tools of the shared process, to serve beside the harness's isolated ones."""

from tests.harness.tools import act, wait
from toolq import tool

tool(wait, name="awaited", isolated=False, retries=20, backoff=0.05)
tool(act, name="threaded", isolated=False, retries=20, backoff=0.05)
