import os
from pathlib import Path

BASE_DIR = Path(__file__).parent.parent
SECRET_KEY = "only-for-this-example"
DEBUG = True
ROOT_URLCONF = "config.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "toolq.django",
    "shop",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
STATIC_URL = "static/"
LOGIN_REDIRECT_URL = "/chat/"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": BASE_DIR / "shop.db",
        "ATOMIC_REQUESTS": True,
        "OPTIONS": {"transaction_mode": "IMMEDIATE"},  # so that two tools' writes wait for each other
        "TEST": {"NAME": BASE_DIR / "test_shop.db"},  # a file, which a stack's worker can open too
    }
}
EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"

# With no broker, the shop's own tasks run where they are called.
CELERY_BROKER_URL = os.environ.get("SHOP_BROKER_URL", "memory://")
CELERY_TASK_ALWAYS_EAGER = "SHOP_BROKER_URL" not in os.environ

TOOLQ = {
    "URL": "http://127.0.0.1:8100",  # runserver has port 8000
    "CORS_ORIGINS": ["http://127.0.0.1:8000", "http://localhost:8000"],  # where the chat page is
}
