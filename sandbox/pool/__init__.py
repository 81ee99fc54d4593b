"""The server's side of the workers: forks them, lends them out and kills them. Free of Django."""
