"""The jailed process that runs scripts. Nothing here imports Django or knows a secret."""
