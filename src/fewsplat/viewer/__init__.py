"""The browser viewer and the report page."""
