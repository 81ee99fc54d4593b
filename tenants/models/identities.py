from django.conf import settings
from django.db import models


class Identity(models.Model):
    """Who a user is to the company's OpenID Connect provider. A name or an address can pass to someone else."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, on_delete=models.CASCADE)
    issuer = models.CharField(max_length=255)
    subject = models.CharField(max_length=255)

    class Meta:
        verbose_name_plural = "identities"
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="identity_subject")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"
