from django.db import DatabaseError, models

from tenants.encryption import is_readable


class WrongSecretKey(DatabaseError):
    """To a process that has another key, the database is as good as down."""


class KeyCheck(models.Model):
    """Shows which secret key the database is encrypted under. There is at most one row."""

    encrypted_sample = models.TextField()

    def __str__(self) -> str:
        return "the secret key's check"

    @classmethod
    def require_match(cls) -> None:
        """Call this in the transaction that stores anything made with the key, which may have been replaced since."""
        if not all(map(is_readable, cls.objects.values_list("encrypted_sample", flat=True))):
            raise WrongSecretKey("The secret key has been replaced. Restart this process with the new one.")
