from celery import shared_task
from django.core.mail import send_mail

from shop.models import Refund


@shared_task
def send_receipt(refund_id: int) -> None:
    refund = Refund.objects.get(id=refund_id)
    text = f"You get {refund.amount} euros back for your {refund.order.item}."
    send_mail("Your refund", text, None, [refund.order.customer.email])
