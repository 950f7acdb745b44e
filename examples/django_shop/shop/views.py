import os

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from toolq import Client


@require_POST
@login_required
def support(request: HttpRequest) -> JsonResponse:
    with Client() as toolq:
        job = toolq.run(
            request.POST["message"],
            user=request.user.username,
            conversation_id=f"support-{request.user.pk}",
            agent="support",
            max_wait=20,
        )
    return JsonResponse({"job": job.id, "status": job.status, "answer": job.output})


@login_required
def chat(request: HttpRequest) -> HttpResponse:
    return render(request, "shop/chat.html")


@require_POST
@login_required
def chat_token(request: HttpRequest) -> JsonResponse:
    """All that the chat page needs from Django. The address must be one that the browser can reach."""
    with Client() as toolq:
        made = toolq.create_token(request.user.username, "support")
    return JsonResponse({"token": made.token, "url": os.environ["TOOLQ_URL"]})
