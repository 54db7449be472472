"""Small calendars for tests."""


def event(title, *lines, uid=None):
    return "\r\n".join(["BEGIN:VEVENT", f"UID:{uid or title}", f"SUMMARY:{title}", *lines, "END:VEVENT"])


def alarm(*lines):
    return "\r\n".join(["BEGIN:VALARM", *lines, "END:VALARM"])


def calendar(*parts):
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", *parts, "END:VCALENDAR", ""]).encode()
