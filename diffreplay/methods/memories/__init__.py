"""Memories for a stream. They see pixels alone: no label, no boundary and no model."""
