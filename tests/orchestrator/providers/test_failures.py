import json
import time
from email.utils import formatdate

import pytest

from toolq.orchestrator.providers.failures import failure_from, presentable
from toolq.orchestrator.retry_after import retry_after


def failure(status, body):
    return presentable(
        failure_from(body if isinstance(body, str) else json.dumps(body), status), ["sk-secret-1"]
    )


@pytest.mark.parametrize("status", [200, 400, 500])
@pytest.mark.parametrize(
    "error",
    [
        {"message": "too long", "code": "context_length_exceeded"},
        {"message": "no room", "type": "exceed_context_size_error"},
        "Your input exceeds the context window of this model.",
        "This model's maximum context length is 4096 tokens. However, you requested 5000 tokens",
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
        "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it",
        "Context size has been exceeded.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576).",
        "Please reduce the length of the messages or completion.",
        {
            "message": "Provider returned error",
            "metadata": {"raw": '{"error": {"message": "prompt is too long"}}'},
        },
    ],
    ids=lambda error: str(error)[:25],
)
def test_an_overflow_is_known_however_it_is_worded(status, error):
    result = failure(status, {"error": error})
    assert (result.code, result.retryable) == ("context_length", False)


@pytest.mark.parametrize(
    ("status", "error", "retryable"),
    [
        *((status, "no", True) for status in (200, 408, 409, 429, 500, 529)),
        *((status, "no", False) for status in (400, 401, 402, 403, 404, 422)),
        (429, {"message": "no", "type": "insufficient_quota"}, False),
        (429, {"message": "You exceeded your current quota", "status": "RESOURCE_EXHAUSTED"}, True),
        (200, {"message": "no", "code": 401}, False),
        (200, {"message": "no", "code": "502", "type": "invalid_request_error"}, True),
        (200, {"message": "no", "type": "invalid_request_error"}, False),
        (400, {"message": "no", "code": "tool_use_failed"}, True),
        (504, "context deadline exceeded", True),
        *(
            (200, {"message": "no", "code": code, "type": "server_error"}, False)
            for code in (
                "bio_policy",
                "misalignment_policy_violation",
                "data_residency_mismatch",
                "image_too_large",
                "failed_to_download_image",
                "invalid_prompt",
            )
        ),
        (500, {"message": "no", "code": "content_filter"}, False),
        (429, {"message": "no", "code": "rate_policy"}, True),
    ],
)
def test_only_faults_that_may_pass_are_retried(status, error, retryable):
    result = failure(status, {"error": error})
    assert (result.code, result.retryable) == ("model_error", retryable)


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (503, "No.", "unavailable"),
        (302, "No.", "bad_key"),
        (400, "API key not valid. Please pass a valid API key.", "bad_key"),
        (403, "Project `proj_a1B2c3D4` does not have access to model `m`", "no_access"),
        (403, {"code": "content_policy_violation"}, "flagged"),
        (400, "You have reached your specified workspace API usage limits.", "no_quota"),
        (429, {"code": "organization_spend_limit_exceeded"}, "no_quota"),
        (
            429,
            {"message": "Request too large for m on tokens per min", "code": "rate_limit_exceeded"},
            "too_large",
        ),
        (200, {"type": "rate_limit_error"}, "rate_limited"),
        (400, {"code": "tool_use_failed"}, "bad_reply"),
        (422, "No.", "invalid"),
    ],
)
def test_a_failure_has_a_kind_and_its_status(status, error, kind):
    result = failure(status, {"error": error})
    assert (result.kind, result.status) == (kind, status)


@pytest.mark.parametrize(
    ("said", "account"),
    [
        ("Rate limit reached for m in organization {} on tokens per min", "org-AbCdEfGhIjKl"),
        ("This would exceed the rate limit for your organization ({}) of 30,000", "0b7e8f52-11aa-4c5d"),
        ("Quota exceeded for consumer 'project_number:{}'.", "123456789012"),
        ("User: {} is not authorized", "arn:aws:iam::123456789012:user/ops"),
    ],
)
def test_a_message_does_not_name_the_operators_account(said, account):
    assert failure(429, {"error": said.format(account)}).message.endswith(said.format("***"))


def test_gemini_gives_its_wait_in_the_body():
    assert (
        failure(429, [{"error": {"message": "No.", "details": [{"retryDelay": "14.5s"}]}}]).retry_after
        == 14.5
    )


@pytest.mark.parametrize(
    "body",
    [
        "it broke",
        pytest.param(f"<p>it broke &#{'9' * 5000};</p>", id="an endless character reference"),
        {"error": "it broke"},
        [{"error": {"message": "it broke"}}],
        {"object": "error", "message": "it broke"},
        {"detail": [{"msg": "it broke"}]},
        "<html><style>p {}</style><h1>it\n broke</h1></html>",
    ],
)
def test_the_providers_words_are_found_in_any_shape(body):
    assert failure(400, body).message == "The model server answered 400: it broke"


def test_a_message_is_bounded_and_holds_no_secret_or_control_character():
    message = failure(401, {"error": "sk-secret-1 at http://u:pw@host/\0\x1b\ud800" + "x" * 99_999}).message
    assert "401: *** at http://***@host/ \ufffdx" in message and len(message) == 1000


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "9", "retry-after-ms": "nan"}, 9),
        ({"retry-after": "-3"}, 0),
        ({"retry-after": "1e30"}, 86400),
        ({"retry-after": "soon"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_each_unit(headers, seconds):
    assert retry_after(headers) == seconds


def test_retry_after_may_be_a_date():
    assert 500 < retry_after({"retry-after": formatdate(time.time() + 600, usegmt=True)}) <= 600
