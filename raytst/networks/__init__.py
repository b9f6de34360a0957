"""The networks that methods and judges share."""
