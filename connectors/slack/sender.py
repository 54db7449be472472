"""Outbox rows as Slack messages, each posted once."""

from datetime import datetime, timedelta

from connectors.delivery import Delivery
from connectors.errors import ServiceError
from connectors.slack import markup
from connectors.slack.api import Json, SlackApi

METADATA_TYPE = "spola_post"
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
        text = "".join(markup.parts(markup.render(post["text"]))[-1:])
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
        parts, card_id = markup.parts(markup.render(row.payload["text"])), row.payload.get("card")
        for index, text in list(enumerate(parts))[len(posted) :]:
            blocks = (
                markup.with_buttons(text, card_id, row.payload["actions"])
                if card_id and index == len(parts) - 1
                else None
            )
            mark = f"{row.id}/{index}"
            ts = self._find(address, mark, text, row.created_at) if index == doubtful else None
            if ts is None:
                ts = self._api.call(
                    "chat_postMessage", channel=address["channel"], thread_ts=address.get("thread_ts"), text=text,
                    blocks=blocks, unfurl_links=False, unfurl_media=False,
                    metadata={"event_type": METADATA_TYPE, "event_payload": {"mark": mark}},
                )["ts"]  # fmt: skip
            posted.append(ts)
            if address["thread_ts"] is None:
                address = address | {"thread_ts": ts}
                key = f"slack:{self._api.identity().team}:{address['channel']}:{ts}"
                delivery.save({"posted": posted, "opened": {"key": key, "address": address}})
            else:
                delivery.save({"posted": posted})
        return {"posted": posted} if posted else {}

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


def _editable(text: str) -> str:
    first = markup.parts(text)[0]
    return first if len(first.encode(errors="replace")) <= _LONGEST_EDIT else markup.parts(text, _LONGEST_EDIT // 4)[0]
