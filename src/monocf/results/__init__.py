"""Answers as objects, frames and sentences."""
