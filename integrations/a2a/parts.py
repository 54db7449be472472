"""The parts of an A2A message as text, which is all that a prompt takes."""

import json

from a2a.types import Part
from google.protobuf.json_format import MessageToDict


def text_of(part: Part) -> str | None:
    """None for what has no reading as text. A link stays a link: it is never fetched."""
    name = f"File {part.filename}" if part.filename else "A file"
    try:
        match part.WhichOneof("content"):
            case "text":
                return part.text
            case "data":
                return json.dumps(MessageToDict(part.data), ensure_ascii=False, sort_keys=True)
            case "url":
                return f"{name}, which was not fetched: {part.url}"
            case "raw" if b"\0" not in part.raw:
                return f"{name}:\n{part.raw.decode()}"
    except ValueError:
        pass
    return None
