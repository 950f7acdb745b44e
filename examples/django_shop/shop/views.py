import os

from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from shop.models import Complaint, Order
from toolq import Client


@require_POST
@login_required
def complain(request: HttpRequest, order_id: int) -> JsonResponse:
    """The job joins the request's transaction, so it never runs if this view fails."""
    order, text = get_object_or_404(Order, id=order_id, customer=request.user), request.POST["message"]
    with Client() as toolq:
        job = toolq.submit(f"About order {order.id}: {text}", user=request.user.username, agent="support")
    Complaint.objects.create(order=order, text=text, job_id=job.id)
    return JsonResponse({"job": job.id}, status=202)


@transaction.non_atomic_requests  # `run` waits for its job, which a transaction would keep from starting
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
