import openai
import pytest


@pytest.fixture
def client(stack):
    with openai.OpenAI(base_url=f"{stack.url}/v1", api_key="none", timeout=60) as client:
        yield client
    assert not stack.model.refused


@pytest.fixture
def chat(client):
    return client.chat.completions
