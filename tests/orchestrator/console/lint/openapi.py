"""Prints the OpenAPI document. Describing the routes needs no database, so the service is a stand-in."""

import json
from unittest.mock import MagicMock

from toolq.orchestrator.api.app import create_app
from toolq.settings import Settings

if __name__ == "__main__":
    service = MagicMock(settings=Settings())
    service.runtime.settings = service.settings
    print(json.dumps(create_app(service).openapi()))
