"""Outbox rows as Slack messages, each posted once."""

from datetime import datetime, timedelta

from integrations.slack import markup, uploads
from integrations.slack.api import Json, SlackApi
from ports.errors import ServiceError
from store.outbox import Row
from work.delivery import long_posts
from work.delivery.delivery import Delivery

METADATA_TYPE = "spola_post"
MOST_PARTS = 5
_CLOCKS_APART = timedelta(hours=1)
_LONGEST_EDIT = 4000  # In bytes. A post is cut or split past its limit, but an edit is refused.


class SlackSender:
    def __init__(self, api: SlackApi) -> None:
        self._api = api

    def __call__(self, delivery: Delivery) -> Json:
        row, channel = delivery.row, delivery.thread.address["channel"]
        match row.kind:
            case "receipt" if "card" in row.payload:
                if delivery.target:
                    self._settle_card(channel, row.payload["card"], delivery.target)
            case "receipt":
                self._tolerating(
                    "already_reacted", "reactions_add", channel=channel, timestamp=row.payload["ts"], name="eyes"
                )
            case "aside" if not delivery.uncertain:  # It cannot be looked up, so it is never sent again.
                text, thread_ts = markup.render(row.payload["text"]), row.payload.get("thread_ts")
                self._api.call(
                    "chat_postEphemeral", channel=channel, user=row.payload["user"], text=text, thread_ts=thread_ts
                )
            case "progress" if delivery.target:
                text = _editable(markup.render(row.payload["text"]))
                self._tolerating(
                    "message_not_found", "chat_update", channel=channel, ts=delivery.target["posted"][0], text=text
                )
            case "say" | "progress" if not row.payload.get("edit_only"):
                return self._post(delivery)
        return {}

    def _settle_card(self, channel: str, card_id: str, post: Json) -> None:
        """The decision takes the place of the buttons."""
        decision = markup.escape(post["state"].capitalize() + (f" by {post['by']}" if post["by"] else ""))
        text = "".join(_parts(post["text"])[0][-1:])
        *sections, _buttons = markup.with_buttons(text, card_id, ())
        line = {"type": "context", "elements": [{"type": "mrkdwn", "text": decision, "verbatim": True}]}
        self._tolerating(
            "message_not_found", "chat_update", channel=channel, ts=post["ts"], text=_editable(text or decision),
            blocks=[*sections, line],
        )  # fmt: skip

    def _tolerating(self, code: str, method: str, **arguments: object) -> None:
        try:
            self._api.call(method, **arguments)
        except ServiceError as error:
            if error.code != code:
                raise

    def _post(self, delivery: Delivery) -> Json:
        row, address = delivery.row, delivery.thread.address
        posted = list(row.result.get("posted", []))
        doubtful = len(posted) if delivery.uncertain else None
        (parts, is_whole), card_id = _parts(row.payload["text"]), row.payload.get("card")
        for index, text in list(enumerate(parts))[len(posted) :]:
            blocks = (
                markup.with_buttons(text, card_id, row.payload["actions"])
                if card_id and index == len(parts) - 1
                else None
            )
            posted.append(ts := self._once(row, address, str(index), text, blocks, look=index == doubtful))
            if address["thread_ts"] is None:
                address = address | {"thread_ts": ts}
                key = f"slack:{self._api.identity().team}:{address['channel']}:{ts}"
                delivery.save({"posted": posted, "opened": {"key": key, "address": address}})
            else:
                delivery.save({"posted": posted})
        if not is_whole and (why := uploads.attach(self._api, delivery, address, posted[0])):
            text = markup.render(f"I could not attach the file: {why}. {delivery.command} prints the whole text.")
            self._once(row, address, "pointer", text, None, look="not_attached" in row.result)
        return {"posted": posted} if posted else {}

    def _once(self, row: Row, address: Json, part: str, text: str, blocks: list[Json] | None, look: bool) -> str:
        """Posts one message, unless `look` finds that an earlier try did. Returns its `ts`."""
        mark = f"{row.id}/{part}"
        if look and (ts := self._find(address, mark, text, row.created_at)):
            return ts
        answer = self._api.call(
            "chat_postMessage", channel=address["channel"], thread_ts=address.get("thread_ts"), text=text,
            blocks=blocks, unfurl_links=False, unfurl_media=False,
            metadata={"event_type": METADATA_TYPE, "event_payload": {"mark": mark}},
        )  # fmt: skip
        return str(answer["ts"])

    def _find(self, address: Json, mark: str, text: str, written: datetime) -> str | None:
        channel, root, oldest = address["channel"], address["thread_ts"], f"{(written - _CLOCKS_APART).timestamp():.6f}"
        try:
            for message in self._api.replies(channel, root, oldest) if root else self._api.history(channel, oldest):
                theirs = ((message.get("metadata") or {}).get("event_payload") or {}).get("mark")
                if theirs == mark or (
                    theirs is None and root and message.get("bot_id") and message.get("text") == text
                ):
                    return str(message["ts"])
        except ServiceError as error:
            # Where we may never look, a post that might repeat is better than a request that never ends.
            if not error.lasting:
                raise
        return None


def _parts(markdown: str) -> tuple[list[str], bool]:
    """The messages for a text, and whether they hold all of it."""
    if len(markdown) <= 2 * MOST_PARTS * markup.LIMIT:
        parts = markup.parts(markup.render(markdown))
        if len(parts) <= MOST_PARTS:
            return parts, True
    # Escaping, or a table's labels, can make even the excerpt longer than a message.
    parts = markup.parts(markup.render(long_posts.shortened(markdown, "The whole follows as a file.")))
    return parts[:-1][: MOST_PARTS - 1] + parts[-1:], False


def _editable(text: str) -> str:
    first = markup.parts(text)[0]
    return first if len(first.encode(errors="replace")) <= _LONGEST_EDIT else markup.parts(text, _LONGEST_EDIT // 4)[0]
