"""The measurements of `cmgl benchmark`."""
