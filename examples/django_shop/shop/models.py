from django.conf import settings
from django.db import models


class Order(models.Model):
    customer = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    item = models.CharField(max_length=100)
    paid = models.DecimalField(max_digits=8, decimal_places=2)


class Refund(models.Model):
    order = models.ForeignKey(Order, models.CASCADE)
    amount = models.DecimalField(max_digits=8, decimal_places=2)
    as_voucher = models.BooleanField(default=False)


class Complaint(models.Model):
    order = models.ForeignKey(Order, models.CASCADE)
    text = models.TextField()
    job_id = models.CharField(max_length=40)
