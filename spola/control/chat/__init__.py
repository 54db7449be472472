"""The commands that people type in a chat, and cards shown there."""
