import os

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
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


@never_cache
@login_required
def chat(request: HttpRequest) -> HttpResponse:
    return render(request, "shop/chat.html", {"customer": request.user.username})


@require_POST
@login_required
def chat_token(request: HttpRequest) -> JsonResponse:
    """Makes a token for whoever is signed in. The address must be one that the browser can reach."""
    user = request.user.username
    with Client() as toolq:
        made = toolq.create_token(user, "support", ttl=60)  # short, since a sign-out cannot revoke it
    return JsonResponse({"user": user, "token": made.token, "url": os.environ["TOOLQ_URL"]})
