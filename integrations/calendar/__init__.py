"""Calendars, as iCalendar feeds or files."""

from ports.vendors import Vendor

VENDOR = Vendor(name="calendar", label="calendar", table="calendars", kinds=("reminder",), suffixes=(".ics", ".ical"))
