from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path
from shop import views

urlpatterns = [
    path("accounts/login/", LoginView.as_view()),
    path("accounts/logout/", LogoutView.as_view(next_page="/accounts/login/"), name="logout"),
    path("support/", views.support),
    path("orders/<int:order_id>/complaints/", views.complain),
    path("chat/", views.chat),
    path("chat/token/", views.chat_token, name="chat-token"),
]
