"""Schemas: entity types, their wording, and the prompt templates."""
