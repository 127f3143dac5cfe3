"""The release's number. The package's metadata is built from it, so a bare clone has it too."""

__version__ = "0.1.0"
