"""The version of the stored files' format."""

FORMAT_VERSION = 1
FORMAT_METADATA = {"prestudy_format": str(FORMAT_VERSION)}
