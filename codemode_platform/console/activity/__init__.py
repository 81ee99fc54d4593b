"""What ran: the overview, the history and the playground."""
