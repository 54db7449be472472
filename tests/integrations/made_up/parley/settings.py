from config.section import ChatTable
from config.values import Secret


class Parley(ChatTable):
    url: str
    token: Secret


TABLE = (Parley | None, None)
