import django_stubs_ext
from django.http.request import split_domain_port

from codemode_platform import environment
from sandbox.pool.usage import machine_memory_bytes

django_stubs_ext.monkeypatch()  # lets Django's classes take type parameters

CODEMODE_DATA_DIR = environment.data_dir()
CODEMODE_PUBLIC_URL = environment.public_url()  # when empty, `serve` fills in the address that it listens on
CODEMODE_EGRESS_ALLOW = environment.egress_allow()
CODEMODE_MAX_WORKERS = environment.positive_number("CODEMODE_MAX_WORKERS", 4096)
CODEMODE_WORKER_MEMORY_MB = environment.positive_number("CODEMODE_WORKER_MEMORY_MB", machine_memory_bytes() // 2 >> 20)
CODEMODE_SEARCH_MODEL = environment.search_model()
SECRET_KEY = environment.secret_key(CODEMODE_DATA_DIR)
DATABASES = {"default": environment.database(CODEMODE_DATA_DIR)}

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if CODEMODE_PUBLIC_URL:
    ALLOWED_HOSTS.append(split_domain_port(CODEMODE_PUBLIC_URL.partition("://")[2])[0])
    CSRF_TRUSTED_ORIGINS = [CODEMODE_PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = CODEMODE_PUBLIC_URL.startswith("https://")

INSTALLED_APPS = [
    "codemode_platform",
    "sandbox",
    "tenants",
    "tenants.demo",
    "unfold.apps.BasicAppConfig",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
ROOT_URLCONF = "codemode_platform.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 * 2**20  # the limit on every request's body, MCP included
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # serve from the installed packages, so that there is no collectstatic step

UNFOLD = {
    "SITE_TITLE": "Codemode",
    "SITE_HEADER": "Codemode",
    "SITE_URL": None,
    "SITE_SYMBOL": "code",
    "STYLES": [f"{STATIC_URL}console/console.css"],
    "SCRIPTS": [f"{STATIC_URL}console/console.js"],
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["tenants.api.rendering.JsonRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "EXCEPTION_HANDLER": "tenants.api.errors.handle_exception",
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}},
}
