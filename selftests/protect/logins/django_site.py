# SPDX-License-Identifier: MIT
"""Django's own login and reset form, and allauth's login if it is installed.

Run it as a script to make the database, in which user0000 and so on share one password.
"""

import os
import time

from django.conf import settings
from django.core.mail.backends.base import BaseEmailBackend
from django.core.wsgi import get_wsgi_application
from django.urls import include, path

USERS = 2000
ALLAUTH = "ALLAUTH" in os.environ
PAGES = {
    "registration/login.html": "{% csrf_token %}{{ form.errors }}",
    "registration/password_reset_form.html": "{% csrf_token %}",
    "registration/password_reset_email.html": "{{ token }}",
}
LOADERS = [
    ("django.template.loaders.locmem.Loader", PAGES),
    "django.template.loaders.app_directories.Loader",
]


class Relay(BaseEmailBackend):
    def send_messages(self, messages):
        time.sleep(0.004)
        return len(messages)


settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    EMAIL_BACKEND=f"{__name__}.Relay",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}},
    INSTALLED_APPS=[
        *(f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions", "messages")),
        *["allauth", "allauth.account"] * ALLAUTH,
    ],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
        *["allauth.account.middleware.AccountMiddleware"] * ALLAUTH,
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "OPTIONS": {
                "context_processors": ["django.template.context_processors.request"],
                "loaders": [("django.template.loaders.cached.Loader", LOADERS)],
            },
        }
    ],
    AUTHENTICATION_BACKENDS=[
        "allauth.account.auth_backends.AuthenticationBackend"
        if ALLAUTH
        else "django.contrib.auth.backends.ModelBackend"
    ],
    ACCOUNT_AUTHENTICATION_METHOD="email",
    ACCOUNT_EMAIL_REQUIRED=True,
    # The limits on one address of a client are lifted. Five failures still lock an account.
    ACCOUNT_RATE_LIMITS={"login": None, "login_failed": "5/300s/key"},
)
application = get_wsgi_application()
urlpatterns = [path("", include("allauth.urls" if ALLAUTH else "django.contrib.auth.urls"))]

if __name__ == "__main__":
    from django.contrib.auth.hashers import make_password
    from django.contrib.auth.models import User
    from django.core.management import call_command

    call_command("migrate", verbosity=0, skip_checks=True)
    password, names = make_password("right"), (f"user{number:04}" for number in range(USERS))
    User.objects.bulk_create(
        User(username=name, email=f"{name}@example.test", password=password) for name in names
    )
