"""Experiments: what to run, the resumable sweep that runs it, and the small side studies."""
