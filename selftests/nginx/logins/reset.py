# SPDX-License-Identifier: MIT
"""Django's own password reset, which mails a known address. Usage: reset.py FOLDER PORT RELAY."""

import sys

import django
from django.conf import settings
from django.core.management import call_command
from django.core.servers import basehttp
from django.core.wsgi import get_wsgi_application
from django.urls import include, path

folder, port, relay = sys.argv[1:]
settings.configure(
    ALLOWED_HOSTS=["*"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder}/db"}},
    EMAIL_HOST="127.0.0.1",
    EMAIL_PORT=int(relay),
    INSTALLED_APPS=[f"django.contrib.{app}" for app in ("auth", "contenttypes", "admin")],
    LOGGING={"version": 1, "disable_existing_loggers": True},
    ROOT_URLCONF=__name__,
    SECRET_KEY="for the test",
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
)
django.setup()
urlpatterns = [path("", include("django.contrib.auth.urls"))]
call_command("migrate", verbosity=0, skip_checks=True)
django.contrib.auth.get_user_model().objects.create_user("alice", "alice@example.org", "secret")
basehttp.run("127.0.0.1", int(port), get_wsgi_application(), threading=True)
