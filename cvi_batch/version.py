"""The release. A photo that another one rejected is read again."""

VERSION = "0.2.0"
