import sys
from datetime import timedelta

import django_stubs_ext
from django.http.request import split_domain_port

from codemode_platform import environment
from sandbox.pool.usage import machine_memory_bytes

django_stubs_ext.monkeypatch()  # lets Django's classes take type parameters

CODEMODE_DATA_DIR = environment.data_dir()
CODEMODE_PUBLIC_URL = environment.public_url()  # when empty, `serve` fills in the address that it listens on
CODEMODE_EGRESS_ALLOW = environment.egress_allow()
CODEMODE_MAX_WORKERS = environment.whole_number("CODEMODE_MAX_WORKERS", 4096)
CODEMODE_WORKER_MEMORY_MB = environment.whole_number("CODEMODE_WORKER_MEMORY_MB", machine_memory_bytes() // 2 >> 20)
CODEMODE_PROXIES = environment.whole_number("CODEMODE_PROXIES", 0, least=0)
CODEMODE_STOP_DELAY_S = environment.whole_number("CODEMODE_STOP_DELAY_S", 0, least=0)
CODEMODE_DRAIN_S = environment.whole_number("CODEMODE_DRAIN_S", 920, least=0)  # outlasts any policy's timeout
REDIS_URL = environment.redis_url()
CODEMODE_SEARCH_MODEL = environment.search_model()
CODEMODE_OIDC = environment.oidc_provider()
CODEMODE_METRICS_TOKEN = environment.metrics_token()
CODEMODE_TRACES = environment.wants_traces()
SECRET_KEY = environment.secret_key(CODEMODE_DATA_DIR)
CODEMODE_DATABASE_CONNECTIONS = environment.whole_number("CODEMODE_DATABASE_CONNECTIONS", 16, least=2)
CODEMODE_DATABASE_TIMEOUT_S = environment.whole_number("CODEMODE_DATABASE_TIMEOUT_S", 10)
DATABASES = {"default": environment.database(CODEMODE_DATA_DIR)}

SILENCED_SYSTEM_CHECKS = [
    "security.W021",  # joining browsers' preload list is for the domain's owner to decide
    # These advise on settings that have no effect here: codemode_platform.oauth holds each of those rules itself.
    *(f"oauth2_provider.W00{number}" for number in range(1, 9)),
]
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if CODEMODE_PUBLIC_URL:
    ALLOWED_HOSTS.append(split_domain_port(CODEMODE_PUBLIC_URL.partition("://")[2])[0])
    CSRF_TRUSTED_ORIGINS = [CODEMODE_PUBLIC_URL]
if CODEMODE_PUBLIC_URL.startswith("https://"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "script-src": ["'self'", "'unsafe-eval'"],  # Unfold's frame runs on Alpine, which evaluates attributes
        "style-src": ["'self'", "'unsafe-inline'"],
        "img-src": ["'self'", "data:"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
        "base-uri": ["'none'"],
        "object-src": ["'none'"],
    }
}

INSTALLED_APPS = [
    "codemode_platform",
    "codemode_platform.oauth",
    "sandbox",
    "tenants",
    "tenants.demo",
    "axes",
    "oauth2_provider",
    "unfold.apps.BasicAppConfig",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "codemode_platform.proxies.assume_https",
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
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
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2000  # a policy's form has three for each rule
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
CSRF_FAILURE_VIEW = "codemode_platform.console.accounts.views.stale_form"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
# By name and address together, or anyone could lock the operator out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_ENABLE_ADMIN = False
AXES_CLIENT_IP_CALLABLE = "codemode_platform.proxies.client_address"
AXES_LOCKOUT_CALLABLE = "codemode_platform.console.accounts.views.locked_out"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

OAUTH2_PROVIDER_APPLICATION_MODEL = "oauth2_provider.Application"
OAUTH2_PROVIDER = {
    "OAUTH2_SERVER_CLASS": "oauthlib.oauth2.WebApplicationServer",  # codes and refresh tokens, and no other grant
    "OAUTH2_VALIDATOR_CLASS": "codemode_platform.oauth.validator.Validator",
    "ALLOW_LOCALHOST_LOOPBACK": True,  # on any port, like 127.0.0.1
}

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # serve from the installed packages, so that there is no collectstatic step

UNFOLD = {
    "SITE_TITLE": "Codemode",
    "SITE_HEADER": "Codemode",
    "SITE_URL": None,
    "SITE_SYMBOL": "code",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}console/icon.svg"}],
    "STYLES": [f"{STATIC_URL}console/console.css"],
    "SCRIPTS": [f"{STATIC_URL}console/console.js"],
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["tenants.api.rendering.JsonRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "tenants.api.rendering.OneFormat",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "tenants.api.errors.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Codemode",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": r"/api/v1(/tenants/\{tenant\}(?=/.))?",
    "COMPONENT_SPLIT_REQUEST": True,
    "DEFAULT_GENERATOR_CLASS": "codemode_platform.api.schema.Generator",
    "POSTPROCESSING_HOOKS": ["codemode_platform.api.schema.add_error_shape"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},  # the default validator is on another host
}

_LOG_FORMAT = environment.one_of("CODEMODE_LOG_FORMAT", ("json", "text"), "text" if sys.stderr.isatty() else "json")
_LOG_LEVEL = environment.one_of("CODEMODE_LOG_LEVEL", ("debug", "info", "warning", "error"), "warning").upper()
_LIBRARY_LOG_LEVEL = "ERROR" if _LOG_LEVEL == "ERROR" else "WARNING"  # below it, libraries log tokens and payloads
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "json": {"()": "codemode_platform.monitoring.logs.JsonFormatter"},
        "text": {"()": "codemode_platform.monitoring.logs.TextFormatter"},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": _LOG_FORMAT}},
    "root": {"handlers": ["stderr"], "level": _LIBRARY_LOG_LEVEL},
    "loggers": {
        "django": {"level": _LIBRARY_LOG_LEVEL},
        "django.request": {"level": "ERROR"},
        **{package: {"level": _LOG_LEVEL} for package in ("codemode_platform", "sandbox", "tenants")},
    },
}
