"""The settings of a workspace's mailbox."""

from config.section import Section


class Mail(Section):
    address: str
