"""The console: pages on the Django admin's site, in Unfold's frame. They parse, call a service, and show."""
