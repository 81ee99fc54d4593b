from datetime import timedelta

from django.db import models
from oauth2_provider.models import Application


class Registration(models.Model):
    """Where one of the toolkit's clients came from, and how long it is kept. Clients belong to no tenant."""

    UNUSED_LIFE = timedelta(days=1)
    USED_LIFE = timedelta(days=90)  # outlasts its grants, since a client comes back with the id that it has

    application = models.OneToOneField(Application, on_delete=models.CASCADE, primary_key=True)
    network = models.CharField(max_length=64, blank=True, db_index=True, help_text="Empty for a metadata document.")
    kept_until = models.DateTimeField()

    def __str__(self) -> str:
        return str(self.application)
