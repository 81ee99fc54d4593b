"""Sources and their tools."""
