"""The loop that every entry point runs, and the drivers that do its waiting."""
