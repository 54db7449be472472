"""The whole of a long post as a file in its thread, through Slack's external upload."""

from integrations import long_posts
from integrations.slack.api import Json, SlackApi
from ports.channel import Delivery
from ports.errors import ServiceError

_TRIES = 3


def attach(api: SlackApi, delivery: Delivery, text: str, address: Json, after: str) -> str | None:
    """Returns why it cannot be done, if so. It gives up soon, since the thread's later posts wait behind it."""
    result = delivery.saved
    if "not_attached" in result:
        return str(result["not_attached"])
    try:
        _upload(api, delivery, text, address, after)
    except ServiceError as error:
        tries = result.get("upload_tries", 0) + 1
        if not error.permanent and tries < _TRIES:
            delivery.save({"upload_tries": tries})
            raise
        delivery.save({"not_attached": str(error)})
        return str(error)
    return None


def _upload(api: SlackApi, delivery: Delivery, text: str, address: Json, after: str) -> None:
    """A file can be completed only once, so a retry that keeps its id cannot share it twice."""
    channel, root = address["channel"], address["thread_ts"]
    if file_id := delivery.saved.get("file"):
        shared = (file.get("id") for message in api.replies(channel, root, after) for file in message.get("files", ()))
        if file_id in shared:
            return
    else:
        content = text.encode(errors="replace")
        place = api.call("files_getUploadURLExternal", filename=long_posts.FILE_NAME, length=len(content))
        if not (place.get("upload_url") and (file_id := place.get("file_id"))):
            raise ServiceError("Slack gave no address to upload to", permanent=True)
        api.upload(place["upload_url"], content)
        delivery.save({"file": file_id})
    files = [{"id": file_id, "title": long_posts.FILE_NAME}]
    api.call("files_completeUploadExternal", files=files, channel_id=channel, thread_ts=root)
