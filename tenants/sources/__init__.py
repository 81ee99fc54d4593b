"""Where tools come from: one module for each kind of source, behind `base.Connector`."""
