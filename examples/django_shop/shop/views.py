from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_POST

from toolq import Client

INSTRUCTIONS = "You work at a shop's support desk. Look an order up before you refund it. Answer briefly."


@require_POST
@login_required
def support(request: HttpRequest) -> JsonResponse:
    with Client() as toolq:
        job = toolq.run(
            request.POST["message"],
            user=request.user.username,
            conversation_id=f"support-{request.user.pk}",
            instructions=INSTRUCTIONS,
            max_wait=20,
        )
    return JsonResponse({"job": job.id, "status": job.status, "answer": job.output})
