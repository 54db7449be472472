"""Commands about work: requests, Workers, cards, schedules, spaces and Triggers."""
