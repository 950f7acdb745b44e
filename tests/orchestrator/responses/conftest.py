import openai
import pytest


@pytest.fixture
def responses(stack):
    with openai.OpenAI(base_url=f"{stack.url}/v1", api_key="none", timeout=60, max_retries=0) as client:
        yield client.responses
    assert not stack.model.refused
