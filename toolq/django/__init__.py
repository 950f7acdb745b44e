"""The Django app. Put "toolq.django" in `INSTALLED_APPS`."""
