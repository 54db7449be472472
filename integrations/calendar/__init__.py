"""iCalendar feeds and files, as reminders."""
