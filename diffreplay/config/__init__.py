"""Every setting, as frozen pydantic models."""
