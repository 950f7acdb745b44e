import pytest
from shop.models import Order


@pytest.fixture
def order(django_user_model):
    alice = django_user_model.objects.create(username="alice", email="alice@example.com")
    return Order.objects.create(customer=alice, item="mixer", paid=120)
