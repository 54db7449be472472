from config.tables.values import ChatTable, Secret


class Parley(ChatTable):
    url: str
    token: Secret


TABLE = (Parley | None, None)
