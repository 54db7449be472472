"""The first day: `spola init` writes the settings, and `spola doctor` checks them against the world."""
